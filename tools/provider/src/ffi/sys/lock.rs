// SPDX-License-Identifier: GPL-2.0

//! A lock that can stay held from one call of the provider to the next, as `ibv_wr_start` and
//! `ibv_start_poll` need. Without contention it costs one atomic operation.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
pub(crate) struct Lock<T> {
    held: AtomicBool,
    /// The program uses the lock from one thread at a time, so taking it needs no atomic operation.
    single_threaded: bool,
    value: UnsafeCell<T>,
}

pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T: Default> Lock<T> {
    /// # Safety
    ///
    /// If `single_threaded`, no two threads use the lock at the same time.
    pub(crate) unsafe fn new(single_threaded: bool) -> Self {
        Self {
            single_threaded,
            ..Self::default()
        }
    }
}

impl<T> Lock<T> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if !self.single_threaded && self.held.swap(true, Acquire) {
            self.wait();
        }
        Guard(self)
    }

    /// The holder may be waiting for this CPU, so this yields and does not spin.
    #[cold]
    fn wait(&self) {
        while self.held.load(Relaxed) || self.held.swap(true, Acquire) {
            std::thread::yield_now();
        }
    }

    /// Returns the guard of a lock that [`Guard::keep`] has left held.
    ///
    /// # Safety
    ///
    /// The calling thread did that, and has not resumed the guard since.
    #[inline(always)]
    pub(crate) unsafe fn resume(&self) -> Guard<'_, T> {
        Guard(self)
    }
}

impl<T> Guard<'_, T> {
    /// Leaves the lock held, until [`Lock::resume`].
    #[inline(always)]
    pub(crate) fn keep(self) {
        std::mem::forget(self);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: A lock has one guard at most.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: A lock has one guard at most.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.held.store(false, Release);
    }
}
