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

/// Larger allocations fail, which keeps a fuzzer fast.
const MAX_SIZE: usize = 64 << 10;

thread_local! {
    /// How many allocations succeed before one fails.
    pub static FAIL_AFTER: Cell<Option<u8>> = const { Cell::new(None) };
}

/// Decides whether an allocation succeeds.
pub fn permit(size: usize) -> Result {
    let left = FAIL_AFTER.replace(FAIL_AFTER.get().and_then(|left| left.checked_sub(1)));
    (left != Some(0) && size <= MAX_SIZE)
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
