// SPDX-License-Identifier: GPL-2.0

//! Stands in for the module's `os`, in the fuzzers and in the model checks.
//!
//! Each of them re-exports all this from its own `os`, and adds what the two need to differ in:
//! `span`, `tasklet` and `now`.

#[path = "../../../../rxe_rs/os/fifo.rs"]
pub(crate) mod fifo;
pub(crate) mod rdma;
pub(crate) mod refusal;
pub(crate) mod shared;

pub(crate) mod sync {
    pub(crate) mod bottom_half;
    pub(crate) mod loan;
    pub(crate) mod table;
    pub(crate) mod workqueue;

    pub(crate) use crate::os::tasklet;
}

pub(crate) use kernel::bindings as uapi;
use kernel::prelude::*;

pub(crate) fn real_time(monotonic: u64) -> u64 {
    monotonic
}

/// An input must always take the same path, and be able to guess a key.
pub(crate) fn random<T: FromBytes>() -> T {
    T::new_zeroed()
}
