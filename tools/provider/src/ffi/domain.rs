// SPDX-License-Identifier: GPL-2.0

//! Protection domains, XRC domains and address handles.

use std::ffi::c_int;

use super::context::Shared;
use super::parent::{Parent, Users};
use super::{c, check, code, create, release, Extended};
use crate::{Result, EINVAL, EOPNOTSUPP};

#[derive(Default)]
#[repr(C)]
pub(super) struct Pd {
    pub(super) verbs: c::ibv_pd,
    /// The parent domains made of this one or, in a parent domain, its queues.
    pub(super) users: Users,
    /// A parent domain has its PD's handle, and is unknown to the kernel.
    pub(super) parent: Option<Parent>,
}

pub(super) unsafe extern "C" fn alloc_pd(context: *mut c::ibv_context) -> *mut c::ibv_pd {
    create(Pd::default(), |pd| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        check(unsafe {
            c::ibv_cmd_alloc_pd(
                context,
                pd.cast(),
                &mut command,
                sizes.0,
                &mut response,
                sizes.1,
            )
        })
    })
}

pub(super) unsafe extern "C" fn dealloc_pd(pd: *mut c::ibv_pd) -> c_int {
    let ours = pd.cast::<Pd>();
    // SAFETY: By the verbs contract.
    unsafe {
        let result = (*ours)
            .users
            .require_none()
            .and_then(|()| match (*ours).parent {
                Some(_) => Ok(()),
                None => check(c::ibv_cmd_dealloc_pd(pd)),
            });
        release(ours, code(result))
    }
}

/// The handle is checked when it is first used.
pub(super) unsafe extern "C" fn import_pd(
    context: *mut c::ibv_context,
    handle: u32,
) -> *mut c::ibv_pd {
    let verbs = c::ibv_pd { context, handle };
    create(
        Pd {
            verbs,
            ..Pd::default()
        },
        |_| Ok(()),
    )
}

pub(super) unsafe extern "C" fn unimport_pd(pd: *mut c::ibv_pd) {
    let pd = pd.cast::<Pd>();
    // SAFETY: By the verbs contract. This cannot fail, so a PD that is still in use is leaked.
    unsafe { release(pd, code((*pd).users.require_none())) };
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
            Shared::of(context).require(c::RXE_RS_FEATURE_XRC)?;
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
