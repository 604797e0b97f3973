// SPDX-License-Identifier: GPL-2.0

//! The objects of the verbs interface.

#![forbid(unsafe_code)]

mod abi;
pub(crate) mod ah;
pub(crate) mod counters;
pub(crate) mod cq;
pub(crate) mod device;
mod device_memory;
pub(crate) mod domain;
mod flow;
mod limits;
mod link;
mod mr;
mod multicast;
pub(crate) mod paging;
mod qp;
mod qp_attr;
mod qp_kind;
mod quota;
mod raw_qp;
pub(crate) mod receive_queue;
pub(crate) mod region;
mod ring;
pub(crate) mod send_queue;
mod send_wqe;
pub(crate) mod srq;
pub(crate) mod tags;
pub(crate) mod window;
mod work_queue;

pub(crate) use link::Link;
