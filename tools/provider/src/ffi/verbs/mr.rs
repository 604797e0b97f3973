// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows.

use std::ffi::{c_int, c_void};

use crate::ffi::sys::c;
use crate::ffi::sys::error::check;
use crate::ffi::sys::object::{create, release};

pub(super) unsafe extern "C" fn register(
    pd: *mut c::ibv_pd,
    start: *mut c_void,
    len: usize,
    iova: u64,
    access: c_int,
) -> *mut c::ibv_mr {
    create(c::verbs_mr::default(), |mr| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        check(unsafe {
            c::ibv_cmd_reg_mr(
                pd,
                start,
                len,
                iova,
                access,
                mr,
                &mut command,
                sizes.0,
                &mut response,
                sizes.1,
            )
        })
    })
}

pub(super) unsafe extern "C" fn reregister(
    mr: *mut c::verbs_mr,
    flags: c_int,
    pd: *mut c::ibv_pd,
    start: *mut c_void,
    len: usize,
    access: c_int,
) -> c_int {
    let (mut command, mut response) = Default::default();
    let sizes = (size_of_val(&command), size_of_val(&response));
    // SAFETY: By the verbs contract, and the buffers have the given sizes.
    unsafe {
        c::ibv_cmd_rereg_mr(
            mr,
            flags as u32,
            start,
            len,
            start as u64,
            access,
            pd,
            &mut command,
            sizes.0,
            &mut response,
            sizes.1,
        )
    }
}

pub(super) unsafe extern "C" fn deregister(mr: *mut c::verbs_mr) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe { release(mr, c::ibv_cmd_dereg_mr(mr)) }
}

pub(super) unsafe extern "C" fn import(pd: *mut c::ibv_pd, handle: u32) -> *mut c::ibv_mr {
    create(c::verbs_mr::default(), |mr| {
        // SAFETY: By the verbs contract and that of `create`.
        check(unsafe { c::ibv_cmd_query_mr(pd, mr, handle) })
    })
}

pub(super) unsafe extern "C" fn unimport(mr: *mut c::ibv_mr) {
    // SAFETY: By the verbs contract.
    unsafe { release(mr.cast::<c::verbs_mr>(), 0) };
}

pub(super) unsafe extern "C" fn alloc_window(
    pd: *mut c::ibv_pd,
    kind: c::ibv_mw_type,
) -> *mut c::ibv_mw {
    create(c::ibv_mw::default(), |mw| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        check(unsafe {
            c::ibv_cmd_alloc_mw(pd, kind, mw, &mut command, sizes.0, &mut response, sizes.1)
        })
    })
}

pub(super) unsafe extern "C" fn dealloc_window(mw: *mut c::ibv_mw) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe { release(mw, c::ibv_cmd_dealloc_mw(mw)) }
}
