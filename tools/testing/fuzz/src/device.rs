// SPDX-License-Identifier: GPL-2.0

//! A device that has tables, and no network.

use std::cell::Cell;

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::control::abi::Verb;
use crate::memory::{Quota, Region};
use crate::os::rdma::Driver;
use crate::os::sync::table::Table;
use crate::queue::address::Address;
use crate::queue::srq::SharedQueue;
use crate::roce::number::Qpn;
use crate::session::{Caller, Control, Session};
use crate::verbs::cq::Cq;
use crate::verbs::domain::{Pd, Xrcd};

pub(super) struct Device {
    pub(super) regions: Arc<Table<Region>>,
    pub(super) srqs: Arc<Table<SharedQueue>>,
    pub(super) addresses: Arc<Table<Address>>,
    pub(super) control: Arc<Control>,
    serials: Cell<u64>,
}

impl Device {
    pub(super) fn call(
        &self,
        verb: Verb,
        session: Option<Arc<Session>>,
        _: Option<Qpn>,
    ) -> Result<Caller> {
        self.control.caller(session, verb, (0, None))
    }

    pub(super) fn serial(&self) -> u64 {
        self.serials.replace(self.serials.get() + 1)
    }
}

pub(crate) struct Link {
    pub(super) device: Device,
    pub(super) cqs: Quota,
    pub(super) pds: Quota,
    pub(super) xrcds: Quota,
}

impl Link {
    pub(super) fn call(&self, verb: Verb, for_process: bool) -> Result<Caller> {
        let session = self.device.control.current().filter(|_| for_process);
        self.device.call(verb, session, None)
    }

    pub(super) fn new() -> Self {
        kernel::alloc::FAIL_AFTER.set(None);
        Self {
            device: Device {
                regions: Table::new(1..=u32::MAX).unwrap(),
                srqs: Table::new(1..=u32::MAX).unwrap(),
                addresses: Table::new(1..=u32::MAX).unwrap(),
                control: Control::new().unwrap(),
                serials: Cell::new(1),
            },
            cqs: Quota::new(u32::MAX).unwrap(),
            pds: Quota::new(u32::MAX).unwrap(),
            xrcds: Quota::new(u32::MAX).unwrap(),
        }
    }
}

impl Driver for Link {
    type Cq = Cq;
    type Pd = Pd;
    type Xrcd = Xrcd;
}
