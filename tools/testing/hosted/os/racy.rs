// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::racy`, with relaxed atomics.

use kernel::sync::atomic::{Atomic, AtomicType, Relaxed};
pub(crate) use kernel::sync::barrier::smp_mb;

pub(crate) struct Racy<T>(Atomic<T>);

impl<T: AtomicType> Racy<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Atomic::new(value))
    }

    pub(crate) fn load(&self) -> T {
        peek(&self.0)
    }

    pub(crate) fn store(&self, value: T) {
        self.0.store(value, Relaxed);
    }
}

pub(crate) fn peek<T: AtomicType>(atomic: &Atomic<T>) -> T {
    atomic.load(Relaxed)
}
