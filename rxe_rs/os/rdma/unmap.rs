// SPDX-License-Identifier: GPL-2.0

//! Tells when a process unmaps a range of its memory, of which pinned pages know nothing.

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::types::Opaque;

use crate::os::bindings;

/// Takes the ranges that are unmapped.
pub(crate) trait UnmapListener: Send + Sync + 'static {
    /// Called under the process's mmap lock. It must neither sleep nor allocate.
    fn unmapped(&self, start: usize, len: usize);
}

struct Subscription<L> {
    notifier: Opaque<bindings::mmu_interval_notifier>,
    range: core::ops::Range<usize>,
    /// The address space is being torn down, which unmaps everything.
    released: Atomic<bool>,
    listener: L,
}

/// Dropping it sleeps.
///
/// # Invariants
///
/// The notifier is inserted.
pub(crate) struct UnmapWatch<L>(Pin<KBox<Subscription<L>>>);

// SAFETY: The notifier is used only through functions that do their own locking.
unsafe impl<L: UnmapListener> Send for UnmapWatch<L> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<L: UnmapListener> Sync for UnmapWatch<L> {}

impl<L: UnmapListener> UnmapWatch<L> {
    const OPERATIONS: &'static bindings::mmu_interval_notifier_ops =
        &bindings::mmu_interval_notifier_ops {
            invalidate: Some(Self::invalidate),
            invalidate_start: None,
            invalidate_finish: None,
        };

    /// Watches `len` bytes of the current process from `start` on.
    pub(crate) fn new(start: usize, len: usize, listener: L) -> Result<Self> {
        let end = start.checked_add(len).filter(|_| len > 0).ok_or(EINVAL)?;
        let subscription = Subscription {
            notifier: Opaque::zeroed(),
            range: start..end,
            released: Atomic::new(false),
            listener,
        };
        let subscription = KBox::pin(subscription, GFP_KERNEL_ACCOUNT)?;
        let mm = current!().mm().ok_or(EINVAL)?.as_raw().cast();
        let notifier = subscription.notifier.get();
        // SAFETY: The notifier is pinned until `drop` removes it, and the range does not wrap.
        to_result(unsafe {
            bindings::mmu_interval_notifier_insert(notifier, mm, start, len, Self::OPERATIONS)
        })?;
        // INVARIANT: Just inserted.
        Ok(Self(subscription))
    }

    /// Nothing reads the notifier's sequence, so this need not set it.
    ///
    /// # Safety
    ///
    /// Must be called by the memory manager, for the notifier of a `Subscription<L>`.
    unsafe extern "C" fn invalidate(
        notifier: *mut bindings::mmu_interval_notifier,
        range: *const bindings::mmu_notifier_range,
        _: c_ulong,
    ) -> bool {
        // SAFETY: By the requirement above.
        let (this, event, start, end) = unsafe {
            let notifier = Opaque::cast_from(notifier);
            let this = &*kernel::container_of!(notifier, Subscription<L>, notifier);
            (this, (*range).event, (*range).start, (*range).end)
        };
        if event == bindings::MMU_NOTIFY_RELEASE {
            this.released.store(true, Relaxed);
        } else if event == bindings::MMU_NOTIFY_UNMAP && !this.released.load(Relaxed) {
            let start = start.max(this.range.start);
            let len = end.min(this.range.end).saturating_sub(start);
            this.listener.unmapped(start, len);
        }
        true
    }
}

impl<L> Drop for UnmapWatch<L> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. It waits for invalidations in progress.
        unsafe { bindings::mmu_interval_notifier_remove(self.0.notifier.get()) };
    }
}
