// SPDX-License-Identifier: GPL-2.0

//! On-demand paging: accesses that find no page, and prefetching.

use kernel::prelude::*;

use super::domain::Pd;
use super::region::{Kind, Region};
use super::Link;
use crate::os::c;
use crate::os::ib::{OnDemand, Paging, Sge};
use crate::os::loan::Loan;
use crate::os::refusal::{refuse, OrRefuse};
use crate::os::span::SpanMut;
use crate::roce::number::Key;
use crate::roce::qp::Access;

/// How far beyond the missing page a fault reaches, within its request.
const READ_AHEAD: usize = 256 << 10;

/// Bytes of an on-demand region that should be paged in.
pub(crate) struct Fault {
    region: Loan<Region>,
    offset: usize,
    len: usize,
    paging: Paging,
}

impl Fault {
    pub(super) fn new(region: Loan<Region>, offset: usize, len: usize, write: bool) -> Self {
        Self {
            region,
            offset,
            len: len.min(READ_AHEAD),
            paging: if write { Paging::Write } else { Paging::Read },
        }
    }

    /// Tells this access from others of the same queue pair. It is never zero.
    pub(crate) fn identity(&self) -> u64 {
        ((core::ptr::from_ref::<Region>(&self.region) as u64).rotate_left(32)
            ^ ((self.offset as u64) << 1))
            | 1
    }

    fn page_in(&self, len: usize) -> Result {
        match &self.region.kind {
            Kind::OnDemand(_, memory) => memory.page_in(self.offset, len, self.paging),
            _ => Err(EINVAL),
        }
    }

    /// Sleeps. Fails only if the missing page itself cannot be had.
    pub(crate) fn resolve(&self) -> Result {
        self.page_in(self.len).or_else(|_| self.page_in(1))
    }
}

/// Calls `touch` with `len` bytes from `offset` on, piece by piece.
///
/// The error holds the offset of the first absent page, or nothing if `touch` failed.
pub(super) fn walk(
    memory: &OnDemand,
    (mut offset, mut len): (usize, usize),
    write: bool,
    touch: &mut impl FnMut(SpanMut<'_>) -> Option<()>,
) -> Result<(), Option<usize>> {
    while len > 0 {
        let touched = memory.with_page(offset, write, |page| {
            touch(page.take(len)).map(|()| page.take(len).len())
        });
        let done = touched.ok_or(Some(offset))?.ok_or(None)?;
        (offset, len) = (offset.wrapping_add(done), len.wrapping_sub(done));
    }
    Ok(())
}

/// Pages the buffers in, at once if `wait` and otherwise in the background, if that has room.
pub(super) fn prefetch(link: &Link, pd: &Pd, advice: u32, wait: bool, sges: &[Sge]) -> Result {
    let (paging, access) = match advice {
        c::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => (Paging::Read, Access::LOCAL_READ),
        c::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => (Paging::Write, Access::LOCAL_WRITE),
        c::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => {
            (Paging::ResidentOnly, Access::LOCAL_READ)
        }
        _ => return Err(refuse(EOPNOTSUPP, "the advice is unknown")),
    };
    for sge in sges {
        let key = Key(sge.key);
        let region = link
            .device
            .regions
            .get(key.index())
            .or_refuse(ENOENT, "no region has that key")?;
        let Kind::OnDemand(grant, _) = &region.kind else {
            return Err(refuse(EINVAL, "the region is not paged on demand"));
        };
        if region.pd != pd.domain || !grant.access.allows(access) {
            return Err(refuse(
                EPERM,
                "the region is in another PD, or is not writable",
            ));
        }
        let offset = grant
            .locate(key, sge.address, sge.len.into(), access)
            .ok()
            .or_refuse(EFAULT, "the range or the key is not the region's")?;
        let fault = Fault {
            region,
            offset,
            len: sge.len as usize,
            paging,
        };
        // Advice to fault nothing in has not failed when it stops at an absent page.
        let load = move || {
            fault
                .page_in(fault.len)
                .or_else(|error| (paging == Paging::ResidentOnly).then_some(()).ok_or(error))
        };
        if wait {
            load()?;
        } else if let Ok(share) = link.prefetches.take() {
            link.device.pager.try_spawn(GFP_KERNEL_ACCOUNT, move || {
                let _ = load();
                drop(share);
            })?;
        }
    }
    Ok(())
}
