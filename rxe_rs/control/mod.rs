// SPDX-License-Identifier: GPL-2.0

//! What `rxectl` and the module share: the control interface's messages, and the injection rules.
//!
//! It uses only `core`, and `rxectl` includes it.

#![forbid(unsafe_code)]

pub(crate) mod abi;
pub(crate) mod rule;
