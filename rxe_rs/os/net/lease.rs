// SPDX-License-Identifier: GPL-2.0

//! Delays the exit of a network namespace's protocols, through a `pernet_operations`.
//!
//! `get_net()` would keep the namespace from being dismantled at all. With a lease its devices still
//! unregister, which removes whatever is built on them, but its routing state stays.

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};

use crate::os::bindings;

static REGISTERED: Atomic<bool> = Atomic::new(false);

/// The right to take leases. There is one at a time, and dropping it waits for all leases.
pub(super) struct Leases(());

impl Leases {
    pub(super) fn new() -> Result<Self> {
        REGISTERED.cmpxchg(false, true, Acquire).or(Err(EBUSY))?;
        // SAFETY: The flag shows that the operations are not registered.
        to_result(unsafe { bindings::rdma_rs_register_leases() })
            .map(|()| Self(()))
            .inspect_err(|_| REGISTERED.store(false, Release))
    }

    /// # Safety
    ///
    /// `net` must be a namespace that still has a registered device.
    pub(super) unsafe fn take(&self, net: *mut bindings::net) -> Lease {
        // SAFETY: Devices leave before the wait for leases begins, so the count exists.
        unsafe { bindings::rdma_rs_lease_get(net) };
        Lease(net)
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        // SAFETY: `new` registered the operations.
        unsafe { bindings::rdma_rs_unregister_leases() };
        REGISTERED.store(false, Release);
    }
}

/// Keeps the protocols of a namespace in place. May be cloned and dropped in any context.
///
/// # Invariants
///
/// It holds one of the namespace's leases.
pub(super) struct Lease(*mut bindings::net);

// SAFETY: The count is atomic.
unsafe impl Send for Lease {}
// SAFETY: As above.
unsafe impl Sync for Lease {}

impl Clone for Lease {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant, the count exists and is not zero.
        unsafe { bindings::rdma_rs_lease_get(self.0) };
        Self(self.0)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_rs_lease_put(self.0) };
    }
}
