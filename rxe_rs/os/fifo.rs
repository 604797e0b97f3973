// SPDX-License-Identifier: GPL-2.0

//! A first-in, first-out queue of fixed capacity, which the `kernel` crate lacks.

use kernel::alloc::Flags;
use kernel::prelude::*;

pub(crate) struct Fifo<T> {
    slots: KVVec<T>,
    first: usize,
    len: usize,
}

impl<T: Copy + Default> Fifo<T> {
    pub(crate) fn new(capacity: u32, flags: Flags) -> Result<Self> {
        Ok(Self {
            slots: KVVec::from_elem(T::default(), capacity as usize, flags)?,
            first: 0,
            len: 0,
        })
    }

    pub(crate) fn len(&self) -> u32 {
        self.len as u32
    }

    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    pub(crate) fn first(&self) -> Option<T> {
        self.slots.get(self.first).copied().filter(|_| self.len > 0)
    }

    /// Fails if the queue is full.
    pub(crate) fn push(&mut self, value: T) -> Option<()> {
        let size = Some(self.slots.len()).filter(|&size| self.len < size)?;
        let index = self.first.wrapping_add(self.len).checked_rem(size)?;
        *self.slots.get_mut(index)? = value;
        self.len = self.len.wrapping_add(1);
        Some(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let value = self.first()?;
        self.first = self.first.wrapping_add(1).checked_rem(self.slots.len())?;
        self.len = self.len.wrapping_sub(1);
        Some(value)
    }
}
