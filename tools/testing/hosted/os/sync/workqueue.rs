// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::sync::workqueue`. Work runs at once, in its caller's thread.

use std::convert::Infallible;
use std::ffi::CStr;

use kernel::alloc::Flags;
use kernel::prelude::*;

pub(crate) struct Workqueue;

impl Workqueue {
    pub(crate) fn new(_: &CStr) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn try_spawn(&self, _: Flags, work: impl FnOnce()) -> Result<(), Infallible> {
        work();
        Ok(())
    }
}

/// The module orders this drop, which in the kernel waits for the work.
impl Drop for Workqueue {
    fn drop(&mut self) {}
}
