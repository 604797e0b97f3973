// SPDX-License-Identifier: GPL-2.0

//! The objects of the verbs interface.

#![forbid(unsafe_code)]

mod abi;
pub(crate) mod ah;
pub(crate) mod cq;
pub(crate) mod device;
mod device_memory;
pub(crate) mod domain;
mod limits;
mod link;
mod mr;
mod multicast;
pub(crate) mod paging;
mod qp;
mod qp_attr;
pub(crate) mod receive_queue;
pub(crate) mod region;
mod ring;
pub(crate) mod send_queue;
pub(crate) mod srq;
pub(crate) mod tags;
pub(crate) mod window;

pub(crate) use link::Link;
