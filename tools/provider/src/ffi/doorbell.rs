// SPDX-License-Identifier: GPL-2.0

//! The commands of the data path. For the core's, the old `write` interface is the quicker.

use std::ffi::c_int;
use std::ptr;

use super::context::Shared;
use super::qp::Qp;
use super::{c, check, last_error, method, srq};
use crate::{Errno, Result};

#[repr(C)]
struct Command<Body> {
    header: c::ib_uverbs_cmd_hdr,
    body: Body,
}

const fn words<T>() -> u16 {
    (size_of::<T>() / 4) as u16
}

/// # Safety
///
/// The addresses in `body` are valid for what the command `number`, which answers with a
/// `Response`, does with them.
#[inline(always)]
unsafe fn write<Body, Response>(
    device: c_int,
    number: u32,
    body: Body,
    fallback: impl FnOnce() -> c_int,
) -> Result {
    let header = c::ib_uverbs_cmd_hdr {
        command: number,
        in_words: words::<Command<Body>>(),
        out_words: words::<Response>(),
    };
    let command = Command { header, body };
    // SAFETY: The command has the given size, and the caller vouches for the rest.
    if unsafe {
        c::write(
            device,
            ptr::from_ref(&command).cast(),
            size_of_val(&command),
        )
    } >= 0
    {
        return Ok(());
    }
    match last_error() {
        // The kernel refuses write() once the credentials have changed. The slower ioctl works.
        Errno(error) if error as u32 == c::EACCES => check(fallback()),
        error => Err(error),
    }
}

/// Makes the driver look at the rings of `qp`.
#[inline]
pub(super) fn ring(qp: &Qp) -> Result {
    // SAFETY: The queue pair and its context exist, and these fields never change.
    let (shared, device, handle) = unsafe {
        let context = (*qp.public()).context;
        (
            Shared::of(context),
            (*context).cmd_fd,
            (*qp.public()).handle,
        )
    };
    match shared.require(c::RXE_RS_FEATURE_DOORBELL) {
        Ok(()) => method::ring_doorbell(device, handle),
        Err(_) => post_nothing(qp),
    }
}

/// The doorbell that every driver has.
fn post_nothing(qp: &Qp) -> Result {
    type Response = c::ib_uverbs_post_send_resp;
    let (qp, mut response) = (qp.public(), Response::default());
    // SAFETY: The queue pair and its context exist, and the response outlives the command.
    unsafe {
        let body = c::ib_uverbs_post_send {
            response: &raw mut response as u64,
            qp_handle: (*qp).handle,
            wqe_size: size_of::<c::ib_uverbs_send_wr>() as u32,
            ..Default::default()
        };
        write::<_, Response>(
            (*(*qp).context).cmd_fd,
            c::IB_USER_VERBS_CMD_POST_SEND,
            body,
            || c::ibv_cmd_post_send(qp, ptr::null_mut(), &mut ptr::null_mut()),
        )
    }
}

/// Has the driver carry out operations on a tag list.
///
/// # Safety
///
/// `srq` is valid, and so is the array that `driver` names.
pub(super) unsafe fn operate(srq: *mut c::ibv_srq, driver: c::rxe_rs_modify_srq_cmd) -> Result {
    // SAFETY: The caller vouches for the pointers.
    unsafe {
        let core = c::ib_uverbs_modify_srq {
            srq_handle: (*srq).handle,
            ..Default::default()
        };
        write::<_, ()>(
            (*(*srq).context).cmd_fd,
            c::IB_USER_VERBS_CMD_MODIFY_SRQ,
            super::Extended { core, driver },
            || srq::send_modification(srq, &mut Default::default(), 0, driver),
        )
    }
}
