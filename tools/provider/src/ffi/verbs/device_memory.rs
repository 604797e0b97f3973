// SPDX-License-Identifier: GPL-2.0

//! Device memory, which is mapped so that a copy needs no system call.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use super::context::ContextState;
use crate::ffi::sys::error::{check, code, require, Result, EFAULT, EINVAL};
use crate::ffi::sys::mapping::Mapping;
use crate::ffi::sys::object::{create, release};
use crate::ffi::sys::{c, command};

/// NICs copy only whole words of this size. Refusing the rest keeps programs portable to them.
const WORD: u64 = 4;

#[repr(C)]
struct Dm {
    verbs: c::verbs_dm,
    mapping: Option<Mapping>,
}

impl Dm {
    fn new() -> Self {
        let mut verbs = c::verbs_dm::default();
        verbs.dm.memcpy_to_dm = Some(copy_in);
        verbs.dm.memcpy_from_dm = Some(copy_out);
        let mapping = None;
        Self { verbs, mapping }
    }

    fn map(&mut self, device: c_int) -> Result {
        let info = command::query_device_memory(device, self.verbs.handle)?;
        self.mapping = Some(Mapping::new(device, &info)?);
        Ok(())
    }

    /// The start of `len` mapped bytes.
    fn locate(&self, offset: u64, len: usize) -> Result<*mut c_void> {
        let (bytes, len) = (self.mapping.as_ref().ok_or(EINVAL)?.bytes(), len as u64);
        require(offset.saturating_add(len) <= bytes.len() as u64, EFAULT)?;
        require((offset | len) % WORD == 0, EINVAL)?;
        Ok(bytes.as_ptr().wrapping_byte_add(offset as usize).cast())
    }
}

pub(super) unsafe extern "C" fn allocate(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_alloc_dm_attr,
) -> *mut c::ibv_dm {
    // SAFETY: By the verbs contract and that of `create`.
    create(Dm::new(), |dm| unsafe {
        ContextState::of(context).require(c::RXE_RS_FEATURE_DEVICE_MEMORY)?;
        require((*attr).comp_mask == 0, EINVAL)?;
        check(c::ibv_cmd_alloc_dm(
            context,
            attr,
            dm.cast(),
            ptr::null_mut(),
        ))?;
        (*dm)
            .map((*context).cmd_fd)
            .inspect_err(|_| _ = c::ibv_cmd_free_dm(dm.cast()))
    })
}

pub(super) unsafe extern "C" fn free(dm: *mut c::ibv_dm) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe { release(dm.cast::<Dm>(), c::ibv_cmd_free_dm(dm.cast())) }
}

pub(super) unsafe extern "C" fn import(
    context: *mut c::ibv_context,
    handle: u32,
) -> *mut c::ibv_dm {
    let mut dm = Dm::new();
    (dm.verbs.handle, dm.verbs.dm.handle) = (handle, handle);
    (dm.verbs.dm.context, dm.verbs.dm.comp_mask) = (context, c::IBV_DM_MASK_HANDLE);
    // SAFETY: By the verbs contract and that of `create`.
    create(dm, |dm| unsafe {
        ContextState::of(context).require(c::RXE_RS_FEATURE_DEVICE_MEMORY)?;
        (*dm).map((*context).cmd_fd)
    })
}

pub(super) unsafe extern "C" fn unimport(dm: *mut c::ibv_dm) {
    // SAFETY: By the verbs contract.
    unsafe { release(dm.cast::<Dm>(), 0) };
}

pub(super) unsafe extern "C" fn register(
    pd: *mut c::ibv_pd,
    dm: *mut c::ibv_dm,
    offset: u64,
    len: usize,
    access: c_uint,
) -> *mut c::ibv_mr {
    // SAFETY: By the verbs contract and that of `create`.
    create(c::verbs_mr::default(), |mr| unsafe {
        check(c::ibv_cmd_reg_dm_mr(
            pd,
            dm.cast(),
            offset,
            len,
            access,
            mr,
            ptr::null_mut(),
        ))
    })
}

unsafe extern "C" fn copy_in(
    dm: *mut c::ibv_dm,
    offset: u64,
    from: *const c_void,
    len: usize,
) -> c_int {
    // SAFETY: By the verbs contract, and `locate` has checked the range.
    code(unsafe {
        (*dm.cast::<Dm>())
            .locate(offset, len)
            .map(|to| to.copy_from(from, len))
    })
}

unsafe extern "C" fn copy_out(
    to: *mut c_void,
    dm: *mut c::ibv_dm,
    offset: u64,
    len: usize,
) -> c_int {
    // SAFETY: By the verbs contract, and `locate` has checked the range.
    code(unsafe {
        (*dm.cast::<Dm>())
            .locate(offset, len)
            .map(|from| to.copy_from(from, len))
    })
}
