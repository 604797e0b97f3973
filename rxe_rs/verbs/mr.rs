// SPDX-License-Identifier: GPL-2.0

//! The verbs on memory regions: user, ODP, device memory, DMA and fast-registration MRs.

use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::Arc;

use super::device_memory::Dm;
use super::domain::Pd;
use super::Link;
use crate::memory::{Grant, Kind, Published, Region};
use crate::os::rdma::types::ReregFlags;
use crate::os::rdma::{
    KernelMemory, KernelRegion, MrAttr, MrOps, OnDemand, Paging, Sge, Umem, UserRange,
};
use crate::os::refusal::{ensure, refuse, OrRefuse};
use crate::os::sync::loan::Loan;
use crate::roce::number::Key;
use crate::roce::qp::Access;

const NOT_PINNED: &str = "the pages cannot be pinned: are they mapped, and within RLIMIT_MEMLOCK?";

impl MrAttr {
    fn access(&self) -> Access {
        Access(self.access as u32)
    }

    fn grant(&self, key: Key, len: usize) -> Result<Grant> {
        let grant = Grant::new(key, self.access(), self.iova, len as u64);
        let last = grant.start.checked_add(grant.len.saturating_sub(1));
        last.map(|_| grant)
            .or_refuse(EINVAL, "the range of the IOVA wraps")
    }

    /// Makes the region from pages that are `pinned` already, or else from the caller's memory.
    fn kind(&self, key: Key, mut range: UserRange<'_>, pinned: Option<Arc<Umem>>) -> Result<Kind> {
        range.attr = *self;
        if self.access().allows(Access::ON_DEMAND) {
            let memory = Arc::new(OnDemand::new(range)?, GFP_KERNEL_ACCOUNT)?;
            let grant = self.grant(key, memory.len())?;
            return Ok(Kind::OnDemand(grant, memory));
        }
        let umem = match pinned {
            Some(umem) => umem,
            None => {
                let umem = Umem::pin(range).map_err(|error| refuse(error, NOT_PINNED))?;
                Arc::new(umem, GFP_KERNEL_ACCOUNT)?
            }
        };
        Ok(Kind::User(self.grant(key, umem.pages().len())?, umem))
    }
}

pub(crate) struct Mr {
    published: Published,
    /// Present for a process's own memory.
    registration: Option<MrAttr>,
}

impl Mr {
    fn new(
        link: &Link,
        pd: &Pd,
        registration: Option<MrAttr>,
        kind: impl FnOnce(Key) -> Result<Kind>,
    ) -> Result<Self> {
        Ok(Self {
            published: Published::new(&link.device.regions, pd.domain, kind)?,
            registration,
        })
    }
}

impl MrOps<Link> for Mr {
    fn register_user(link: &Link, pd: &Pd, range: UserRange<'_>) -> Result<Self> {
        let registration = range.attr;
        Self::new(link, pd, Some(registration), |key| {
            registration.kind(key, range, None)
        })
    }

    fn reregister(&mut self, changes: ReregFlags, pd: &Pd, range: UserRange<'_>) -> Result {
        let reason = "only a region of a process's memory can be registered again";
        let old = self.registration.or_refuse(EINVAL, reason)?;
        let asked = range.attr;
        let moves = changes.has(ReregFlags::TRANS);
        let mut new = if moves { asked } else { old };
        new.access = match changes.has(ReregFlags::ACCESS) {
            true => asked.access,
            false => old.access,
        };
        // Pages pinned for reading may be shared with a file or another process, so write access
        // needs a new pin.
        let repins = moves || (new.access().writes() && !old.access().writes());
        let pinned = match &self.published.region.kind {
            Kind::User(_, umem) if !repins => Some(umem.clone()),
            _ => None,
        };
        let region = Region::new(pd.domain, new.kind(self.published.key, range, pinned)?)?;
        self.retire()?;
        self.published.replace(region);
        self.registration = Some(new);
        Ok(())
    }

    fn register_device_memory(
        link: &Link,
        pd: &Pd,
        dm: &Dm,
        offset: u64,
        len: u64,
        access: u32,
    ) -> Result<Self> {
        if Access(access).allows(Access::ON_DEMAND) {
            return Err(refuse(EINVAL, "device memory is not paged on demand"));
        }
        Self::new(link, pd, None, |key| {
            let grant = Grant::new(key, Access(access), 0, len);
            Ok(Kind::Device(grant, dm.memory.clone(), offset as usize))
        })
    }

    fn register_dma(link: &Link, pd: &Pd, memory: KernelMemory, access: u32) -> Result<Self> {
        let grant = |key| Grant::new(key, Access(access), 0, u64::MAX);
        Self::new(link, pd, None, |key| Ok(Kind::Dma(grant(key), memory)))
    }

    fn allocate(link: &Link, pd: &Pd, region: Loan<KernelRegion>) -> Result<Self> {
        Self::new(link, pd, None, |_| Ok(Kind::Fast(region)))
    }

    fn advise(link: &Link, pd: &Pd, paging: Paging, wait: bool, sges: &[Sge]) -> Result {
        link.device.pager.prefetch(pd.domain, paging, wait, sges)
    }

    fn key(&self) -> u32 {
        self.published.key.0
    }

    fn retire(&self) -> Result {
        let is_unbound = self
            .published
            .region
            .windows
            .cmpxchg(0, -1, Relaxed)
            .is_ok();
        ensure(is_unbound, EBUSY, "a window is bound to the region")
    }
}
