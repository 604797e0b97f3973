// SPDX-License-Identifier: GPL-2.0

//! What joins Rust to the kernel's C: the bindings, and `helpers.c` for what bindgen cannot reach.

#[cfg(linux_7_2)]
pub(crate) mod backports;
pub(super) mod bindings;
