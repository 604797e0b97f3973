// SPDX-License-Identifier: GPL-2.0

//! The doorbell: the system call that tells the driver of new WQEs in a queue pair's rings.

use std::ptr;

use super::context::ContextState;
use super::qp::{Qp, Sender};
use super::strict;
use crate::ffi::sys::error::Result;
use crate::ffi::sys::lock::Guard;
use crate::ffi::sys::{c, command};

/// Ends a post that has published requests, and rings the doorbell if it is `needed`.
#[inline(always)]
pub(super) fn unlock_and_ring(qp: &Qp, sender: Guard<'_, Sender>, needed: bool) -> Result {
    if !needed {
        return Ok(());
    }
    if strict::is_on() {
        return strict::ring(qp, sender);
    }
    drop(sender);
    ring(qp)
}

/// Makes the driver look at the rings of `qp`.
#[inline]
pub(super) fn ring(qp: &Qp) -> Result {
    // SAFETY: The queue pair and its context exist, and these fields never change.
    let (shared, device, handle) = unsafe {
        let context = (*qp.public()).context;
        (
            ContextState::of(context),
            (*context).cmd_fd,
            (*qp.public()).handle,
        )
    };
    match shared.require(c::RXE_RS_FEATURE_DOORBELL) {
        Ok(()) => command::ring_doorbell(device, handle),
        Err(_) => post_nothing(qp),
    }
}

/// The doorbell of rdma_rxe's ABI: a POST_SEND command with no requests.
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
        command::write::<_, Response>(
            (*(*qp).context).cmd_fd,
            c::IB_USER_VERBS_CMD_POST_SEND,
            body,
            || c::ibv_cmd_post_send(qp, ptr::null_mut(), &mut ptr::null_mut()),
        )
    }
}
