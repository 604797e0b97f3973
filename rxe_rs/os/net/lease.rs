// SPDX-License-Identifier: GPL-2.0

//! Delays the exit of a network namespace's protocols, through a `pernet_operations`.
//!
//! `get_net()` would keep the namespace from being dismantled at all. With a lease its devices still
//! unregister, which removes whatever is built on them, but its protocols' `exit` handlers wait. What
//! goes before those, such as the FIB, is freed by RCU.

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};

use crate::os::bindings;

static REGISTERED: Atomic<bool> = Atomic::new(false);

/// Lets each [`super::Net`] hold a lease. There is one at a time, and dropping it waits for them.
pub(super) struct Leases(());

impl Leases {
    pub(super) fn new() -> Result<Self> {
        REGISTERED.cmpxchg(false, true, Acquire).or(Err(EBUSY))?;
        // SAFETY: The flag shows that the operations are not registered.
        to_result(unsafe { bindings::rdma_rs_register_leases() })
            .map(|()| Self(()))
            .inspect_err(|_| REGISTERED.store(false, Release))
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        // SAFETY: `new` registered the operations.
        unsafe { bindings::rdma_rs_unregister_leases() };
        REGISTERED.store(false, Release);
    }
}
