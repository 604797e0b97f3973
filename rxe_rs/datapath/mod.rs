// SPDX-License-Identifier: GPL-2.0

//! Moves packets between the network and the protocol core.
//!
//! Each queue pair has two pipelines, one for each of its halves. A pipeline runs in its caller's
//! context if it is idle and on its tasklet otherwise, works through a burst, and yields.

#![forbid(unsafe_code)]

mod buffers;
mod cpus;
mod demux;
mod details;
mod inbox;
mod namespace;
mod packets;
mod path;
mod pipeline;
mod pipelines;
pub(crate) mod raw;
mod receive;
mod room;
mod run;
mod send;
mod state;
mod tag_link;
mod tally;
mod transmit;

pub(crate) use namespace::Namespace;
pub(crate) use path::Destination;
pub(crate) use pipelines::{Halves, Pipelines};
pub(crate) use receive::{ReceiveSide, ReceiveSource};
pub(crate) use send::SendSide;
pub(crate) use tag_link::TagLink;
pub(crate) use tally::Tally;
