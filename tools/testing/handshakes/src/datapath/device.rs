// SPDX-License-Identifier: GPL-2.0

//! A device that is never short of anything.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::QpEngine;
use crate::os::net::Totals;
use crate::os::sync::table::Table;

pub(crate) struct Device {
    pub(crate) qps: Arc<Table<QpEngine>>,
    pub(crate) backlog: Totals,
    pub(crate) net: (),
}

impl Device {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let device = Self {
            qps: Table::new(1..=u32::MAX).unwrap(),
            backlog: Totals,
            net: (),
        };
        Arc::new(device, GFP_KERNEL)
    }
}
