// SPDX-License-Identifier: GPL-2.0

//! Runs the module's and the provider's own handshakes under loom, which tries the interleavings
//! of their threads and the stale values that their loads may return.
//!
//! Each check ends when nothing is left to run, with no timer to come to the rescue. Work that has
//! not been done by then has lost its wake-up.
//!
//! Run them with `--skip module:: --skip callers::`, as `make handshakes` does. The module's unit
//! tests belong to the `sim` suite, and cannot use loom's atomics outside a model.

#![cfg(test)]
#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]
// The checks use only a part of the files that they share with the module and the provider.
#![allow(dead_code)]

extern crate kernel as zerocopy;
extern crate pin_init;
extern crate zerocopy_derive;

mod arming_checks;
mod datapath;
mod machine;
#[allow(unsafe_code, unused_imports)]
mod os;
#[allow(unsafe_code)]
mod provider;
// Here a `Piece` is a `Span`, so converting one into the other does nothing.
#[allow(unused_imports, clippy::useless_conversion)]
#[path = "../../../../rxe_rs"]
mod module {
    pub(crate) mod memory;
    pub(crate) mod queue;
    pub(crate) mod roce;
    pub(crate) mod sched;
}
mod tasklet_checks;

use module::{memory, queue, roce, sched};
