// SPDX-License-Identifier: GPL-2.0

//! A device that is never short of anything.

use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::quota::Quota;
use crate::datapath::Pipelines;
use crate::machine;
use crate::os::net::Totals;
use crate::os::table::Table;

pub(crate) struct Device {
    pub(crate) qps: Arc<Table<Pipelines>>,
    pub(crate) backlog: Totals,
    pub(crate) net: (),
    pub(crate) pager: Pager,
}

impl Device {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let device = Self {
            qps: Table::new(),
            backlog: Totals,
            net: (),
            pager: Pager,
        };
        Arc::new(device, GFP_KERNEL)
    }
}

pub(crate) struct Pager;

impl Pager {
    pub(crate) fn try_spawn(&self, _: Flags, work: impl FnOnce() + 'static) -> Result {
        machine::spawn(1, work);
        Ok(())
    }
}

pub(crate) struct Link {
    pub(super) cqs: Quota,
}
