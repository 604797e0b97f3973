// SPDX-License-Identifier: GPL-2.0

//! The doorbell: a command that posts an empty list of sends.

use std::ptr;

use super::qp::Qp;
use super::{c, check, last_error};
use crate::{Errno, Result};

#[repr(C)]
struct Command {
    header: c::ib_uverbs_cmd_hdr,
    body: c::ib_uverbs_post_send,
}

const fn words<T>() -> u16 {
    (size_of::<T>() / 4) as u16
}

/// Makes the driver look at the rings of `qp`.
#[inline]
pub(super) fn ring(qp: &Qp) -> Result {
    let qp = qp.public();
    // SAFETY: The queue pair and its context exist, and these fields never change.
    let (device, qp_handle) = unsafe { ((*(*qp).context).cmd_fd, (*qp).handle) };
    let mut response = c::ib_uverbs_post_send_resp::default();
    let command = Command {
        header: c::ib_uverbs_cmd_hdr {
            command: c::IB_USER_VERBS_CMD_POST_SEND,
            in_words: words::<Command>(),
            out_words: words::<c::ib_uverbs_post_send_resp>(),
        },
        body: c::ib_uverbs_post_send {
            response: &raw mut response as u64,
            qp_handle,
            wqe_size: size_of::<c::ib_uverbs_send_wr>() as u32,
            ..Default::default()
        },
    };
    // SAFETY: The command has the given size, and the response outlives the call.
    if unsafe { c::write(device, ptr::from_ref(&command).cast(), size_of::<Command>()) } >= 0 {
        return Ok(());
    }
    match last_error() {
        // The kernel refuses write() once the credentials have changed. The slower ioctl works.
        Errno(error) if error as u32 == c::EACCES => {
            // SAFETY: The queue pair exists, and the list is empty.
            check(unsafe { c::ibv_cmd_post_send(qp, ptr::null_mut(), &mut ptr::null_mut()) })
        }
        error => Err(error),
    }
}
