// SPDX-License-Identifier: GPL-2.0

//! Holds the source GID of a process's QP in place of the RDMA core.
//!
//! The core swaps `av_sgid_attr` after `modify_qp` has returned, with no lock. Two threads that
//! modify one QP can so make it release an entry twice, and any process can try that.

use core::ptr::null_mut;

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full};

use crate::os::bindings::{self, rdma_ah_attr};

/// # Invariants
///
/// The pointer is null, or a counted `struct ib_gid_attr`.
pub(super) struct SourceGid(Atomic<*mut c_void>);

impl SourceGid {
    pub(super) fn new() -> Self {
        Self(Atomic::new(null_mut()))
    }

    /// Holds the entry of `attr`, and takes its GRH away so that the core holds none.
    ///
    /// # Safety
    ///
    /// `attr` must be the address of a process's `modify_qp` in progress, which only that uses.
    pub(super) unsafe fn take_over(&self, attr: *mut rdma_ah_attr) {
        // SAFETY: By the requirement above. With a GRH, the core has put a counted entry into it,
        // which it releases afterwards whatever the flags say.
        unsafe {
            if u32::from((*attr).ah_flags) & bindings::IB_AH_GRH != 0 {
                (*attr).ah_flags &= !(bindings::IB_AH_GRH as u8);
                bindings::rdma_hold_gid_attr((*attr).grh.sgid_attr);
                self.replace((*attr).grh.sgid_attr);
            }
        }
    }

    /// # Safety
    ///
    /// `entry` must be null, or the caller must give up a count of it.
    unsafe fn replace(&self, entry: *const bindings::ib_gid_attr) {
        // INVARIANT: By the requirement above.
        let old = self.0.xchg(entry.cast_mut().cast(), Full);
        if !old.is_null() {
            // SAFETY: By the invariant, and only this caller has got the old value.
            unsafe { bindings::rdma_put_gid_attr(old.cast()) };
        }
    }
}

impl Drop for SourceGid {
    fn drop(&mut self) {
        // SAFETY: The pointer is null.
        unsafe { self.replace(null_mut()) };
    }
}
