// SPDX-License-Identifier: GPL-2.0

//! A device that is never short of anything.

use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use kernel::sync::Arc;

use super::quota::Quota;
use crate::datapath::{Crowd, Pipelines};
use crate::machine;
use crate::os::cpu::Cpu;
use crate::os::table::Table;

pub(crate) struct Device {
    pub(crate) qps: Arc<Table<Pipelines>>,
    pub(crate) backlog: Arc<Atomic<usize>>,
    pub(crate) sockets: Sockets,
    pub(crate) pager: Pager,
    pub(crate) bulk_arrivals: Crowd,
}

impl Device {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let device = Self {
            qps: Table::new(),
            backlog: Arc::new(Atomic::new(0), GFP_KERNEL)?,
            sockets: Sockets,
            pager: Pager,
            bulk_arrivals: Crowd::new(),
        };
        Arc::new(device, GFP_KERNEL)
    }
}

pub(crate) struct Sockets;

impl Sockets {
    pub(crate) fn bytes_in_flight(&self) -> usize {
        0
    }
}

pub(crate) struct Pager;

impl Pager {
    pub(crate) fn try_spawn(&self, _: Flags, work: impl FnOnce() + 'static) -> Result {
        machine::spawn(Cpu(1), work);
        Ok(())
    }
}

pub(crate) struct Link {
    pub(super) cqs: Quota,
}
