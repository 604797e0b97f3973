// SPDX-License-Identifier: GPL-2.0

//! A `struct workqueue_struct` that the module owns.
//!
//! Work on a system queue may still be returning from module code when the module is unloaded.

use core::ops::Deref;
use core::ptr::NonNull;

use kernel::prelude::*;
use kernel::workqueue::Queue;

use crate::os::bindings;

/// An unbound workqueue. Dropping it sleeps until all its work has finished.
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns.
pub(crate) struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue may be used and destroyed by any task.
unsafe impl Send for Workqueue {}
// SAFETY: As above.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name is a C string, which the function copies.
        let queue = unsafe { bindings::rdma_rs_alloc_unbound_workqueue(name.as_char_ptr()) };
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }
}

impl Deref for Workqueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        // SAFETY: By the invariant, the queue lives as long as `self`.
        unsafe { Queue::from_raw(self.0.as_ptr().cast()) }
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) };
    }
}
