// SPDX-License-Identifier: GPL-2.0

//! Protection domains, XRC domains and address handles.

use std::ffi::c_int;

use super::context::Shared;
use super::{c, check, create, release, Extended};
use crate::{Result, EINVAL, EOPNOTSUPP};

pub(super) unsafe extern "C" fn alloc_pd(context: *mut c::ibv_context) -> *mut c::ibv_pd {
    create(c::ibv_pd::default(), |pd| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        check(unsafe {
            c::ibv_cmd_alloc_pd(context, pd, &mut command, sizes.0, &mut response, sizes.1)
        })
    })
}

pub(super) unsafe extern "C" fn dealloc_pd(pd: *mut c::ibv_pd) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe { release(pd, c::ibv_cmd_dealloc_pd(pd)) }
}

pub(super) unsafe extern "C" fn open_xrcd(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_xrcd_init_attr,
) -> *mut c::ibv_xrcd {
    create(c::verbs_xrcd::default(), |xrcd| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        unsafe {
            Shared::of(context).require_xrc()?;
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

pub(super) unsafe extern "C" fn close_xrcd(xrcd: *mut c::ibv_xrcd) -> c_int {
    let xrcd = xrcd.cast::<c::verbs_xrcd>();
    // SAFETY: By the verbs contract.
    unsafe { release(xrcd, c::ibv_cmd_close_xrcd(xrcd)) }
}

#[derive(Default)]
#[repr(C)]
struct Ah {
    verbs: c::ibv_ah,
    number: u32,
}

/// What names `ah` in a WQE.
///
/// # Safety
///
/// `ah` is null or one of our address handles.
#[inline(always)]
pub(super) unsafe fn ah_number(ah: *mut c::ibv_ah) -> Result<u32> {
    // SAFETY: The caller vouches for it.
    let ah = unsafe { ah.cast::<Ah>().as_ref() };
    ah.map(|ah| ah.number).ok_or(EINVAL)
}

pub(super) unsafe extern "C" fn create_ah(
    pd: *mut c::ibv_pd,
    attr: *mut c::ibv_ah_attr,
) -> *mut c::ibv_ah {
    type Response = Extended<c::ib_uverbs_create_ah_resp, c::rxe_create_ah_resp>;
    create(Ah::default(), |ah| {
        let mut response = Response::default();
        // SAFETY: By the verbs contract and that of `create`, and the buffer has the given size.
        unsafe {
            let (raw, size) = (response.as_core(), Response::SIZE);
            check(c::ibv_cmd_create_ah(pd, ah.cast(), attr, raw, size))?;
            // An old rdma_rxe gives no number, and wants the whole address in each WQE.
            if response.driver.ah_num == 0 {
                c::ibv_cmd_destroy_ah(ah.cast());
                return Err(EOPNOTSUPP);
            }
            (*ah).number = response.driver.ah_num;
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn destroy_ah(ah: *mut c::ibv_ah) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe { release(ah.cast::<Ah>(), c::ibv_cmd_destroy_ah(ah)) }
}
