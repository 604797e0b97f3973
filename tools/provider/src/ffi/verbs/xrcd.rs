// SPDX-License-Identifier: GPL-2.0

//! XRC domains.

use std::ffi::c_int;

use super::context::ContextState;
use crate::ffi::sys::c;
use crate::ffi::sys::error::check;
use crate::ffi::sys::object::{create, release};

pub(super) unsafe extern "C" fn open(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_xrcd_init_attr,
) -> *mut c::ibv_xrcd {
    create(c::verbs_xrcd::default(), |xrcd| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        unsafe {
            ContextState::of(context).require(c::RXE_RS_FEATURE_XRC)?;
            check(c::ibv_cmd_open_xrcd(
                context,
                xrcd,
                size_of::<c::verbs_xrcd>() as c_int,
                attr,
                &mut command,
                sizes.0,
                &mut response,
                sizes.1,
            ))
        }
    })
}

pub(super) unsafe extern "C" fn close(xrcd: *mut c::ibv_xrcd) -> c_int {
    let xrcd = xrcd.cast::<c::verbs_xrcd>();
    // SAFETY: By the verbs contract.
    unsafe { release(xrcd, c::ibv_cmd_close_xrcd(xrcd)) }
}
