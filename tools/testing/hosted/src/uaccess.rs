// SPDX-License-Identifier: GPL-2.0

//! The memory of the one process.

use core::cell::RefCell;

use crate::prelude::*;

thread_local! {
    /// What is mapped, from address zero on.
    pub static MEMORY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub struct UserPtr(usize);

impl UserPtr {
    pub fn from_addr(address: usize) -> Self {
        Self(address)
    }
}

/// Serves as its own reader and writer.
#[derive(Clone)]
pub struct UserSlice {
    address: usize,
    len: usize,
}

impl UserSlice {
    pub fn new(UserPtr(address): UserPtr, len: usize) -> Self {
        Self { address, len }
    }

    pub fn reader_writer(self) -> (Self, Self) {
        (self.clone(), self)
    }

    pub fn writer(self) -> Self {
        self
    }

    pub fn read_slice(&mut self, to: &mut [u8]) -> Result {
        self.advance(to.len(), |bytes| to.copy_from_slice(bytes))
    }

    pub fn write_slice(&mut self, from: &[u8]) -> Result {
        self.advance(from.len(), |bytes| bytes.copy_from_slice(from))
    }

    fn advance(&mut self, len: usize, touch: impl FnOnce(&mut [u8])) -> Result {
        self.len = self.len.checked_sub(len).ok_or(EFAULT)?;
        MEMORY
            .with_borrow_mut(|memory| memory.get_mut(self.address..)?.get_mut(..len).map(touch))
            .ok_or(EFAULT)?;
        self.address += len;
        Ok(())
    }
}
