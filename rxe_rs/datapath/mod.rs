// SPDX-License-Identifier: GPL-2.0

//! Moves packets between the network and the protocol core.
//!
//! A QP's [`QpEngine`] has two *halves*: the sending half (requester and completer) and the
//! receiving half (responder). A *worker* drives each of them. It does one bounded *run* at a
//! time, in its caller's context if it is idle and on its tasklet otherwise.

#![forbid(unsafe_code)]

mod counters;
mod cpus;
mod demux;
mod device;
mod ecn;
mod engine;
mod held;
mod inbox;
mod multicast;
mod namespace;
mod packets;
mod path;
pub(crate) mod raw;
mod receive;
mod restrack;
mod run;
mod send;
mod state;
mod stats;
mod tag_link;
mod transmit;
mod watch;
mod worker;
mod wqe_cache;

pub(crate) use counters::{Counters, UNBOUND};
pub(crate) use device::Device;
pub(crate) use engine::{Halves, QpEngine};
pub(crate) use namespace::Namespace;
pub(crate) use receive::{ReceiveHalf, ReceiveSource};
pub(crate) use send::SendHalf;
pub(crate) use stats::Stats;
pub(crate) use tag_link::TagLink;
pub(crate) use watch::{Outage, Watch};
