// SPDX-License-Identifier: GPL-2.0

//! Tells `rxectl run --strict` what the driver cannot see, in safe code.

pub(crate) mod note;
pub(crate) mod pipe;
pub(crate) mod stacks;
