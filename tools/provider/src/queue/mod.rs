// SPDX-License-Identifier: GPL-2.0

//! Writes WQEs into rings and reads completions from them, in safe code.

pub(crate) mod completion;
pub(crate) mod opcode;
pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod sge;
pub(crate) mod wqe;
