// SPDX-License-Identifier: GPL-2.0

//! Use counts for the domains that the kernel does not know, and so cannot keep from being freed.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::error::{require, Result, EBUSY};

/// Counts the objects that depend on a domain, which cannot be freed meanwhile.
#[derive(Default)]
pub(crate) struct Users(AtomicU32);

impl Users {
    pub(crate) fn require_none(&self) -> Result {
        require(self.0.load(Acquire) == 0, EBUSY)
    }

    pub(crate) fn add(&self) -> Use {
        self.0.fetch_add(1, Relaxed);
        Use(self)
    }
}

/// One count in a [`Users`], which therefore still exists.
pub(crate) struct Use(*const Users);

impl Drop for Use {
    fn drop(&mut self) {
        // SAFETY: The domain is freed only once the count is zero.
        unsafe { &*self.0 }.0.fetch_sub(1, Release);
    }
}
