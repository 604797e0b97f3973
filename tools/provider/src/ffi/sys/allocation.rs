// SPDX-License-Identifier: GPL-2.0

//! Ring memory from the program's own allocator, which it has given to a parent domain.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::c;
use super::error::{Result, ENOMEM};
use super::use_count::{Use, Users};

/// `IBV_ALLOCATOR_USE_DEFAULT`
const USE_DEFAULT: isize = -1;

/// # Invariants
///
/// `start` is `len` bytes that the `alloc` of `callbacks` gave for `pd`, which `_use` keeps.
pub(crate) struct Allocation {
    start: NonNull<c_void>,
    len: usize,
    resource_type: u64,
    pd: *mut c::ibv_pd,
    callbacks: c::ibv_parent_domain_init_attr,
    _use: Use,
}

impl Allocation {
    /// Asks for at least `len` bytes in whole pages. `None` leaves the memory to the driver.
    ///
    /// # Safety
    ///
    /// `pd` is a parent domain, and `callbacks` and `users` are its own.
    pub(crate) unsafe fn new(
        pd: *mut c::ibv_pd,
        callbacks: c::ibv_parent_domain_init_attr,
        users: &Users,
        len: usize,
        resource: c::rxe_rs_resource,
    ) -> Result<Option<Self>> {
        let Some(alloc) = callbacks.alloc else {
            return Ok(None);
        };
        let resource_type = (u64::from(c::RDMA_DRIVER_RXE) << 32) | u64::from(resource);
        // SAFETY: It takes no arguments.
        let page = unsafe { c::getpagesize() } as usize;
        let len = len.checked_next_multiple_of(page).ok_or(ENOMEM)?;
        // SAFETY: These are the arguments that ibv_alloc_parent_domain(3) gives the callback.
        let start = unsafe { alloc(pd, callbacks.pd_context, len, page, resource_type) };
        if start as isize == USE_DEFAULT {
            return Ok(None);
        }
        Ok(Some(Self {
            start: NonNull::new(start).ok_or(ENOMEM)?,
            len,
            resource_type,
            pd,
            callbacks,
            _use: users.add(),
        }))
    }

    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.start.cast(), self.len)
    }

    /// The memory as a create command names it to the driver, or zeros if there is none.
    pub(crate) fn place(this: &Option<Self>) -> c::rxe_rs_ring_place {
        this.as_ref()
            .map_or_else(Default::default, |this| c::rxe_rs_ring_place {
                addr: this.start.as_ptr() as u64,
                length: this.len as u64,
            })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(free) = self.callbacks.free {
            let (context, start) = (self.callbacks.pd_context, self.start.as_ptr());
            // SAFETY: By the invariant, `free` gets what `alloc` gave.
            unsafe { free(self.pd, context, start, self.resource_type) };
        }
    }
}
