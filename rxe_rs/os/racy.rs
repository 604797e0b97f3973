// SPDX-License-Identifier: GPL-2.0

//! `READ_ONCE`, `WRITE_ONCE` and `smp_mb`.
//!
//! These are the relaxed accesses and the barrier of `kernel::sync`, but inline. There each is a
//! call into C, and the dozens that a short message needs are a tenth of its latency.

use kernel::sync::atomic::{AtomicType, Full};
use kernel::types::Opaque;

/// A value that any CPU may load and store at any time, with no ordering.
pub(crate) struct Racy<T>(Opaque<T>);

// SAFETY: An `AtomicType` is an aligned machine word at most, so a volatile access to it does not
// tear, and in the kernel's memory model races between such accesses are defined.
unsafe impl<T: AtomicType + Send> Sync for Racy<T> {}

impl<T> Unpin for Racy<T> {}

impl<T: AtomicType> Racy<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Opaque::new(value))
    }

    #[inline]
    pub(crate) fn load(&self) -> T {
        // SAFETY: The value is initialised, and is only ever accessed in this way.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline]
    pub(crate) fn store(&self, value: T) {
        // SAFETY: As above.
        unsafe { self.0.get().write_volatile(value) };
    }
}

/// The relaxed load of an `Atomic`, inline.
#[inline]
pub(crate) fn peek<T: AtomicType>(atomic: &kernel::sync::atomic::Atomic<T>) -> T {
    // SAFETY: The pointer is valid and aligned, and this is what `atomic_read` does.
    unsafe { atomic.as_ptr().read_volatile() }
}

/// A full memory barrier.
#[inline]
pub(crate) fn smp_mb(_: Full) {
    #[cfg(CONFIG_X86_64)]
    // SAFETY: This is the kernel's own barrier. It adds zero to a word of this stack.
    unsafe {
        core::arch::asm!("lock add dword ptr [rsp - 4], 0");
    }
    #[cfg(not(CONFIG_X86_64))]
    kernel::sync::barrier::smp_mb(Full);
}
