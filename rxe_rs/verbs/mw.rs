// SPDX-License-Identifier: GPL-2.0

//! The verbs that allocate and free memory windows. Binding is a work request.

use kernel::prelude::*;

use super::domain::Pd;
use super::Link;
use crate::control::abi::{Feature, Verb};
use crate::memory::{Kind, MemoryWindow, Published};
use crate::os::rdma::types::MwType;
use crate::os::rdma::MwOps;
use crate::os::refusal::refuse;
use crate::os::sync::bottom_half::new_spinlock_bh;

pub(crate) struct Mw(Published);

impl MwOps<Link> for Mw {
    fn allocate(link: &Link, pd: &Pd, kind: MwType) -> Result<Self> {
        link.call(Verb::AllocMw, true)?.require(Feature::Windows)?;
        let type_2 = match kind {
            MwType::TYPE_1 => false,
            MwType::TYPE_2 => true,
            _ => return Err(refuse(EINVAL, "the type of window is unknown")),
        };
        let kind = |key| {
            let window = new_spinlock_bh!(MemoryWindow::new(key, type_2));
            Ok(Kind::Window(KBox::pin_init(window, GFP_KERNEL_ACCOUNT)?))
        };
        Published::new(&link.device.regions, pd.domain, kind).map(Self)
    }

    fn key(&self) -> u32 {
        self.0.key.0
    }
}
