// SPDX-License-Identifier: GPL-2.0

//! Address handles, which a WQE names by the number that the driver has given them.

use std::ffi::c_int;

use crate::ffi::sys::c;
use crate::ffi::sys::error::{check, Result, EINVAL, EOPNOTSUPP};
use crate::ffi::sys::object::{create, release, Extended};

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
