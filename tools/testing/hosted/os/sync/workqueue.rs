// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::sync::workqueue`. Work runs at once, in its caller's thread.

use std::ffi::CStr;

use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::Arc;

pub(crate) struct Workqueue;

impl Workqueue {
    pub(crate) fn new(_: &CStr) -> Result<Self> {
        Ok(Self)
    }
}

pub(crate) struct DetachedWorkqueue;

impl DetachedWorkqueue {
    pub(crate) fn new(_: &CStr, _: Arc<Workqueue>) -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn try_spawn(&self, _: Flags, work: impl FnOnce()) -> Result {
        work();
        Ok(())
    }
}
