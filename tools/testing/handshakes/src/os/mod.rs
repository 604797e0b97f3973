// SPDX-License-Identifier: GPL-2.0

//! The module's `os` on the model's CPUs. `tasklet` is the real one.

mod bindings;
#[path = "../../../hosted/os/mod.rs"]
mod hosted;
pub(crate) mod net;
pub(crate) mod span;
#[path = "../../../../../rxe_rs/os/sync/tasklet.rs"]
pub(crate) mod tasklet;

use std::cell::Cell;

pub(crate) use bindings::{fire_timer, Callbacks};
use hosted::sync::loan;
pub(crate) use hosted::*;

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

/// Forgets the previous schedule.
pub(crate) fn restart() {
    CLOCK.set(0);
    bindings::restart();
    span::restart();
}
