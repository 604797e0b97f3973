// SPDX-License-Identifier: GPL-2.0

//! Atomics, barriers and locks. With the feature `loom`, a model checker sees each of them.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
#[cfg(not(feature = "loom"))]
use std::{sync::atomic as base, thread};

use base::Ordering::{Acquire, Release};
#[cfg(feature = "loom")]
use loom::{sync::atomic as base, thread};

use crate::alloc::{permit, Flags};
use crate::prelude::*;

pub mod barrier {
    pub use super::atomic::Order::{Acquire as Read, Release as Write};

    pub fn smp_mb(_: super::atomic::Order) {
        super::base::fence(super::base::Ordering::SeqCst);
    }
}

pub mod atomic {
    use core::marker::PhantomData;

    pub use Order::{Acquire, Full, Relaxed, Release};

    use super::base::{AtomicU64, Ordering};

    #[derive(Clone, Copy, PartialEq)]
    pub enum Order {
        Relaxed,
        Acquire,
        Release,
        Full,
    }

    impl Order {
        fn surround<R>(self, access: impl FnOnce() -> R) -> R {
            match self {
                Release => super::base::fence(Ordering::Release),
                Full => super::barrier::smp_mb(Full),
                Relaxed | Acquire => {}
            }
            let result = access();
            match self {
                Acquire => super::base::fence(Ordering::Acquire),
                Full => super::barrier::smp_mb(Full),
                Relaxed | Release => {}
            }
            result
        }
    }

    pub trait AtomicType: Copy {
        fn widen(self) -> u64;
        fn narrow(word: u64) -> Self;
    }

    macro_rules! atomic_types {
        ($($type:ty: $narrow:expr,)*) => {$(
            impl AtomicType for $type {
                fn widen(self) -> u64 {
                    self as u64
                }

                fn narrow(word: u64) -> Self {
                    $narrow(word)
                }
            }
        )*};
    }

    atomic_types! {
        bool: |word| word != 0,
        i32: |word| word as i32,
        u32: |word| word as u32,
        u64: |word| word,
        usize: |word| word as usize,
    }

    #[repr(transparent)]
    pub struct Atomic<T>(AtomicU64, PhantomData<T>);

    #[cfg(not(feature = "loom"))]
    impl Atomic<u64> {
        /// # Safety
        ///
        /// As for `AtomicU64::from_ptr`.
        pub unsafe fn from_ptr<'a>(word: *mut u64) -> &'a Self {
            // SAFETY: By the requirement above; the layouts are the same.
            unsafe { &*word.cast() }
        }
    }

    impl<T: AtomicType> Atomic<T> {
        pub fn new(value: T) -> Self {
            Self(AtomicU64::new(value.widen()), PhantomData)
        }

        pub fn load(&self, order: Order) -> T {
            T::narrow(order.surround(|| self.0.load(Ordering::Relaxed)))
        }

        pub fn store(&self, value: T, order: Order) {
            order.surround(|| self.0.store(value.widen(), Ordering::Relaxed))
        }

        pub fn xchg(&self, value: T, order: Order) -> T {
            T::narrow(order.surround(|| self.0.swap(value.widen(), Ordering::Relaxed)))
        }

        pub fn cmpxchg(&self, old: T, new: T, order: Order) -> Result<T, T> {
            let (old, new, relaxed) = (old.widen(), new.widen(), Ordering::Relaxed);
            let result = order.surround(|| self.0.compare_exchange(old, new, relaxed, relaxed));
            result.map(T::narrow).map_err(T::narrow)
        }

        pub fn fetch_add(&self, amount: T, order: Order) -> T {
            T::narrow(order.surround(|| self.0.fetch_add(amount.widen(), Ordering::Relaxed)))
        }

        pub fn fetch_sub(&self, amount: T, order: Order) -> T {
            T::narrow(order.surround(|| self.0.fetch_sub(amount.widen(), Ordering::Relaxed)))
        }
    }
}

/// Every kind of lock. Loom's own mutex would hide some failures of `try_lock`.
pub struct Lock<T> {
    locked: base::AtomicBool,
    /// They sleep, since loom would let two that spin take turns for ever.
    waiters: std::sync::Mutex<Vec<thread::Thread>>,
    value: UnsafeCell<T>,
}

pub use {crate::new_lock as new_mutex, crate::new_lock as new_spinlock_irq};
pub use {Lock as Mutex, Lock as SpinLockIrq};

#[macro_export]
macro_rules! new_lock {
    ($value:expr) => {
        $crate::sync::Lock::new($value)
    };
}

// SAFETY: Only the one guard reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self {
            locked: base::AtomicBool::new(false),
            waiters: Default::default(),
            value: UnsafeCell::new(value),
        }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        (!self.locked.swap(true, Acquire)).then(|| Guard(self))
    }

    pub fn lock(&self) -> Guard<'_, T> {
        loop {
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            self.waiters.lock().unwrap().push(thread::current());
            thread::park();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: This is the one guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: This is the one guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.locked.swap(false, Release);
        for waiter in self.0.waiters.lock().unwrap().drain(..) {
            waiter.unpark();
        }
    }
}

pub struct Arc<T>(std::sync::Arc<T>);

impl<T> Arc<T> {
    pub fn new(value: T, _: Flags) -> Result<Self> {
        permit(size_of::<T>()).map(|()| Self(value.into()))
    }
}

impl<T> Clone for Arc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
