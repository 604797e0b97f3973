// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::sync::bottom_half`.

pub(crate) use kernel::new_lock as new_spinlock_bh;
pub(crate) use kernel::sync::Lock as SpinLockBh;

pub(crate) fn raise_promptly(raise: impl FnOnce()) {
    raise();
}
