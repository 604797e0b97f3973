// SPDX-License-Identifier: GPL-2.0

//! The queues between a consumer and the driver: send and receive queues, SRQs and CQs.
//!
//! Each is a ring that the consumer may have mapped, and may overwrite at any time. This part copies
//! WQEs out of the rings, checks the copies and hands them to the data path as the types of
//! [`crate::roce::work`]. In the other direction it turns completions into CQEs.

#![forbid(unsafe_code)]

pub(crate) mod abi;
pub(crate) mod address;
pub(crate) mod cq;
pub(crate) mod cqe;
pub(crate) mod limits;
pub(crate) mod receive_queue;
pub(crate) mod ring;
pub(crate) mod send_queue;
mod send_wqe;
pub(crate) mod srq;
pub(crate) mod tags;
