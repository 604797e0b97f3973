// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::new_spinlock_irq;

use super::domain::Pd;
use super::limits::MAX_FAST_REG_PAGES;
use super::region::{FastRegion, Grant, Kind, Published};
use super::Link;
use crate::os::c;
use crate::os::ib::{KernelMemory, MrOps, OnDemand, PageList, ScatterList, Sge, Umem, UserRange};
use crate::roce::qp::Access;

pub(crate) struct Mr(Published);

impl MrOps<Link> for Mr {
    fn register_user(
        link: &Link,
        pd: &Pd,
        range: UserRange<'_>,
        iova: u64,
        access: u32,
    ) -> Result<Self> {
        let on_demand = access & c::IB_ACCESS_ON_DEMAND != 0;
        let access = Access(access);
        let start = if access.allows(Access::ZERO_BASED) {
            0
        } else {
            iova
        };
        let grant = |key, len: usize| {
            let len = len as u64;
            start
                .checked_add(len.saturating_sub(1))
                .map(|_| Grant {
                    key,
                    access,
                    start,
                    len,
                })
                .ok_or(EINVAL)
        };
        let kind = |key| {
            if on_demand {
                let memory = OnDemand::new(range)?;
                return Ok(Kind::OnDemand(grant(key, memory.len())?, memory));
            }
            let umem = Umem::pin(range)?;
            Ok(Kind::User {
                grant: grant(key, umem.pages().len())?,
                umem,
                windows: Atomic::new(0),
            })
        };
        Published::new(&link.device.regions, pd.domain, kind).map(Self)
    }

    fn register_dma(link: &Link, pd: &Pd, memory: KernelMemory, access: u32) -> Result<Self> {
        let kind = |key| {
            Ok(Kind::Dma(
                Grant {
                    key,
                    access: Access(access),
                    start: 0,
                    len: u64::MAX,
                },
                memory,
            ))
        };
        Published::new(&link.device.regions, pd.domain, kind).map(Self)
    }

    fn allocate(link: &Link, pd: &Pd, pages: u32) -> Result<Self> {
        if pages > MAX_FAST_REG_PAGES {
            return Err(EINVAL);
        }
        let fast = FastRegion {
            pages: PageList::with_capacity(pages as usize)?,
            grant: None,
        };
        let fast = KBox::pin_init(new_spinlock_irq!(fast), GFP_KERNEL_ACCOUNT)?;
        Published::new(&link.device.regions, pd.domain, |_| Ok(Kind::Fast(fast))).map(Self)
    }

    fn map(&self, source: ScatterList<'_>) -> Result<u32> {
        match &self.0.region.kind {
            Kind::Fast(fast) => {
                let mut fast = fast.lock();
                // Callers map before they post the invalidation, and the old key must not see these.
                fast.grant = None;
                fast.pages.fill(source)
            }
            _ => Err(EINVAL),
        }
    }

    fn advise(link: &Link, pd: &Pd, advice: u32, wait: bool, sges: &[Sge]) -> Result {
        super::paging::prefetch(link, pd, advice, wait, sges)
    }

    fn key(&self) -> u32 {
        self.0.key.0
    }

    fn retire(&self) -> Result {
        match &self.0.region.kind {
            Kind::User { windows, .. } => {
                windows.cmpxchg(0, -1, Relaxed).map(drop).map_err(|_| EBUSY)
            }
            _ => Ok(()),
        }
    }
}
