// SPDX-License-Identifier: GPL-2.0

//! The module's protocol core, built by cargo and tested without a kernel.
//!
//! - `wire` checks packet formats against the specification and against scapy.
//! - `timeline` plays scripts to one queue pair: these packets in, exactly those out.
//! - `simulation` runs two queue pairs over a faulty network, against a model.

#![cfg(test)]
#![forbid(unsafe_code)]

// Parts of the core serve only the kernel.
#[allow(dead_code)]
#[path = "../../../../rxe_rs/roce/mod.rs"]
mod roce;
#[allow(dead_code)]
#[path = "../../../../rxe_rs/sched/mod.rs"]
mod sched;

mod endpoint;
mod host;
mod packet;
mod random;
mod simulation;
mod timeline;
mod wire;
