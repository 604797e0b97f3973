// SPDX-License-Identifier: GPL-2.0

//! Bottom halves: `spin_lock_bh` as a lock backend, and `local_bh_disable` around a closure.

use kernel::prelude::*;
use kernel::sync::lock::spinlock::SpinLockBackend;
use kernel::sync::lock::{Backend, Lock};

use crate::os::bindings;

/// A spinlock that is shared with softirqs. It must not be taken with interrupts off.
pub(crate) type SpinLockBh<T> = Lock<T, SpinLockBhBackend>;

/// Creates a [`SpinLockBh`] initialiser with its own lock class.
macro_rules! new_spinlock_bh {
    ($inner:expr) => {
        $crate::os::sync::bottom_half::SpinLockBh::new(
            $inner,
            kernel::optional_name!(),
            kernel::static_lock_class!(),
        )
    };
}
pub(crate) use new_spinlock_bh;

/// The backend of [`SpinLockBh`].
pub(crate) struct SpinLockBhBackend;

// SAFETY: `spinlock_t` ensures mutual exclusion, and the default `relock` calls `lock`.
unsafe impl Backend for SpinLockBhBackend {
    type State = <SpinLockBackend as Backend>::State;
    type GuardState = ();

    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut kernel::bindings::lock_class_key,
    ) {
        // SAFETY: The requirements are the same as this function's.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    #[inline]
    unsafe fn lock(lock: *mut Self::State) {
        // SAFETY: The caller has initialised `lock`.
        unsafe { bindings::rdma_rs_spin_lock_bh(lock.cast()) }
    }

    #[inline]
    unsafe fn try_lock(lock: *mut Self::State) -> Option<()> {
        // SAFETY: The caller has initialised `lock`.
        unsafe { bindings::rdma_rs_spin_trylock_bh(lock.cast()) }.then_some(())
    }

    #[inline]
    unsafe fn unlock(lock: *mut Self::State, (): &()) {
        // SAFETY: The caller owns `lock`.
        unsafe { bindings::rdma_rs_spin_unlock_bh(lock.cast()) }
    }

    #[inline]
    unsafe fn assert_is_held(lock: *mut Self::State) {
        // Otherwise each new guard would call an empty function.
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: The requirements are the same as this function's.
            unsafe { SpinLockBackend::assert_is_held(lock) }
        }
    }
}

/// Calls `raise`, and runs the softirqs that it raised right afterwards if the context allows.
///
/// A softirq raised in process context would otherwise wait for `ksoftirqd`. With `PREEMPT_RT` it
/// must, because there a caller that holds a `spin_lock_irqsave()` lock looks like any other.
pub(crate) fn raise_promptly(raise: impl FnOnce()) {
    // SAFETY: The helper only looks at the context.
    if unsafe { bindings::rdma_rs_in_hardirq_or_irqs_disabled() } || cfg!(CONFIG_PREEMPT_RT) {
        return raise();
    }
    // SAFETY: In any other context, bottom halves may be switched.
    unsafe { bindings::rdma_rs_local_bh_disable() };
    raise();
    // SAFETY: They were disabled above, in this same context.
    unsafe { bindings::rdma_rs_local_bh_enable() };
}
