// SPDX-License-Identifier: GPL-2.0

//! The module's `os` on the model's CPUs. `tasklet` is the real one.

mod bindings;
#[path = "../../../hosted/os/bottom_half.rs"]
pub(crate) mod bottom_half;
#[path = "../../../hosted/os/loan.rs"]
pub(crate) mod loan;
pub(crate) mod net;
#[path = "../../../hosted/os/rdma.rs"]
pub(crate) mod rdma;
#[path = "../../../hosted/os/refusal.rs"]
pub(crate) mod refusal;
#[path = "../../../hosted/os/shared.rs"]
pub(crate) mod shared;
pub(crate) mod span;
#[path = "../../../hosted/os/table.rs"]
pub(crate) mod table;
#[path = "../../../../../rxe_rs/os/sync/tasklet.rs"]
pub(crate) mod tasklet;

use std::cell::Cell;

pub(crate) use bindings::{fire_timer, Callbacks};
pub(crate) use kernel::bindings as c;

pub(crate) mod cpu {
    pub(crate) use crate::machine::current_cpu as current;

    /// The other CPU is offline once the model has run out of threads.
    pub(crate) fn is_reachable(_: u32) -> bool {
        crate::machine::can_spawn()
    }

    pub(crate) fn input_queue_len() -> u32 {
        0
    }
}

thread_local! {
    static CLOCK: Cell<u64> = const { Cell::new(0) };
}

/// Each look at the clock takes long enough for polling to end, but not for a stream to.
pub(crate) fn now() -> u64 {
    CLOCK.replace(CLOCK.get() + 150_000)
}

pub(crate) mod sync {
    pub(crate) use super::{bottom_half, loan, table, tasklet};
}

pub(crate) fn real_time(monotonic: u64) -> u64 {
    monotonic
}

/// Forgets the previous schedule.
pub(crate) fn restart() {
    CLOCK.set(0);
    bindings::restart();
    span::restart();
}
