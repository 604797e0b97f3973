// SPDX-License-Identifier: GPL-2.0

//! Allocations that can fail.

use core::cell::Cell;
use core::ops::{BitOr, Deref, DerefMut};

use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct Flags;

pub const GFP_ATOMIC: Flags = Flags;
pub const GFP_KERNEL: Flags = Flags;
pub const GFP_KERNEL_ACCOUNT: Flags = Flags;
pub const __GFP_NOWARN: Flags = Flags;

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, _: Self) -> Self {
        self
    }
}

thread_local! {
    /// Larger allocations fail, which keeps a fuzzer fast.
    pub static MAX_SIZE: Cell<usize> = const { Cell::new(64 << 10) };
    /// How many allocations succeed before one fails.
    pub static FAIL_AFTER: Cell<Option<u8>> = const { Cell::new(None) };
}

/// Decides whether an allocation succeeds.
pub fn permit(size: usize) -> Result {
    let left = FAIL_AFTER.replace(FAIL_AFTER.get().and_then(|left| left.checked_sub(1)));
    (left != Some(0) && size <= MAX_SIZE.get())
        .then_some(())
        .ok_or(ENOMEM)
}

pub struct KBox<T>(Box<T>);

impl<T> KBox<T> {
    pub fn new(value: T, _: Flags) -> Result<Self> {
        permit(size_of::<T>()).map(|()| Self(Box::new(value)))
    }

    pub fn pin_init<E>(init: impl PinInit<T, E>, _: Flags) -> Result<Pin<Self>>
    where
        Error: From<E>,
    {
        permit(size_of::<T>())?;
        let mut memory = Box::<T>::new_uninit();
        // SAFETY: The memory is new, is initialised once that has succeeded, and never moves.
        unsafe {
            pin_init::raw_try_init(memory.as_mut_ptr(), init)?;
            Ok(Pin::new_unchecked(Self(memory.assume_init())))
        }
    }
}

impl<T> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

pub struct KVec<T>(Vec<T>);

impl<T> Default for KVec<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> KVec<T> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self> {
        let mut this = Self::new();
        this.reserve(capacity, flags).map(|()| this)
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub fn reserve(&mut self, more: usize, _: Flags) -> Result {
        permit(size_of::<T>().saturating_mul(more)).map(|()| self.0.reserve_exact(more))
    }

    pub fn push_within_capacity(&mut self, value: T) -> Result {
        let has_room = self.0.len() < self.0.capacity();
        has_room.then(|| self.0.push(value)).ok_or(EINVAL)
    }

    pub fn remove(&mut self, index: usize) -> Result<T> {
        let exists = index < self.0.len();
        exists.then(|| self.0.remove(index)).ok_or(EINVAL)
    }

    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.0.retain_mut(keep);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T: Clone> KVec<T> {
    pub fn from_elem(value: T, len: usize, _: Flags) -> Result<Self> {
        permit(size_of::<T>().saturating_mul(len))?;
        Ok(Self(vec![value; len]))
    }
}

impl<T> Deref for KVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for KVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
