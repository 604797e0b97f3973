// SPDX-License-Identifier: GPL-2.0

//! The verb handlers, which the RDMA core calls: they check a command, build the object from the
//! parts below, connect it to the data path, and destroy it. No packet passes through here.
//!
//! Start at [`Link`], the device, which names the type of each verb object.

#![forbid(unsafe_code)]

mod ah;
mod control;
mod counters;
mod cq;
mod device_memory;
mod domain;
mod flow;
mod limits;
mod link;
mod mr;
mod multicast;
mod mw;
mod performance;
mod post_send;
mod profile;
mod qp;
mod qp_attr;
mod qp_kind;
mod qp_session;
mod raw_qp;
mod srq;
mod work_queue;

pub(crate) use control::ControlService;
pub(crate) use link::{Link, Shared};
