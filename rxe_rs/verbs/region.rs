// SPDX-License-Identifier: GPL-2.0

//! What a key stands for, and the checks on every access by key.

use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use kernel::sync::barrier::{smp_mb, Read, Write};
use kernel::sync::{Arc, SpinLockIrq};

use super::abi::KeyOperands;
use super::domain::Domain;
use super::paging::{self, Fault};
use super::window::Window;
use crate::os::rdma::{KernelMemory, OnDemand, PageList, Umem};
use crate::os::shared::SharedMemory;
use crate::os::span::Piece;
use crate::os::sync::bottom_half::SpinLockBh;
use crate::os::sync::loan::{Loan, Owner};
use crate::os::sync::table::{Entry, Table};
use crate::roce::header::Reth;
use crate::roce::number::{Key, Qpn};
use crate::roce::qp::Access;
use crate::roce::receive::Denied;

/// A key's rights to a range of addresses.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) key: Key,
    pub(super) access: Access,
    pub(super) start: u64,
    pub(super) len: u64,
}

impl Grant {
    /// The offset of the `len` bytes at `address`, if they are all within the grant.
    pub(super) fn locate(
        &self,
        key: Key,
        address: u64,
        len: u64,
        access: Access,
    ) -> Result<usize, Denied> {
        let offset = address.checked_sub(self.start).ok_or(Denied)?;
        let within = offset <= self.len && len <= self.len.wrapping_sub(offset);
        (within && key == self.key && self.access.allows(access))
            .then_some(offset as usize)
            .ok_or(Denied)
    }
}

/// A region for fast registration.
pub(super) struct FastRegion {
    pub(super) pages: PageList,
    /// Present from registration to invalidation.
    pub(super) grant: Option<Grant>,
}

/// A region whose grant can change is locked during each access, so that none outlasts the grant.
pub(super) enum Kind {
    User {
        grant: Grant,
        /// A re-registration may pass it on to the next region.
        umem: Arc<Umem>,
        /// The windows bound to it, or -1 once it is being deregistered.
        windows: Atomic<i32>,
    },
    /// A page fault in progress shares the memory, and may outlast the region. The count is of
    /// windows, as above.
    OnDemand(Grant, Arc<OnDemand>, Atomic<i32>),
    /// Device memory, from an offset on.
    Device(Grant, Arc<SharedMemory>, usize),
    Dma(Grant, KernelMemory),
    Fast(Pin<KBox<SpinLockIrq<FastRegion>>>),
    Window(Pin<KBox<SpinLockBh<Window>>>),
}

impl Kind {
    /// The grant and the count of windows, if this is a region that takes windows.
    pub(super) fn bindable(&self) -> Option<(&Grant, &Atomic<i32>)> {
        match self {
            Self::User { grant, windows, .. } | Self::OnDemand(grant, _, windows) => {
                Some((grant, windows))
            }
            _ => None,
        }
    }
}

/// A memory region or a memory window.
pub(crate) struct Region {
    pub(super) pd: Domain,
    pub(super) kind: Kind,
}

/// A region and its key. Dropping it waits for the accesses in progress, and none follows.
pub(super) struct Published {
    entry: Entry<Region>,
    pub(super) region: Owner<Region>,
    pub(super) key: Key,
}

impl Published {
    pub(super) fn new(
        table: &Arc<Table<Region>>,
        pd: Domain,
        kind: impl FnOnce(Key) -> Result<Kind>,
    ) -> Result<Self> {
        let entry = Entry::reserve(table)?;
        let key = Key::new(entry.number(), crate::os::random());
        let region = Owner::from_value(Region {
            pd,
            kind: kind(key)?,
        })?;
        Ok(Self {
            entry: entry.publish(region.lend()),
            region,
            key,
        })
    }

    /// Puts `region` behind the key, and waits for the accesses to the old one.
    pub(super) fn replace(&mut self, region: Owner<Region>) {
        self.entry.replace(region.lend());
        self.region = region;
    }
}

/// One queue pair's access to memory, for the length of a worker run.
pub(crate) struct Keys<'a> {
    table: &'a Table<Region>,
    pub(super) qp: Qpn,
    /// For XRC this follows the shared receive queue in use. Without one, all is denied.
    pub(crate) pd: Option<Domain>,
    /// The region used last, which the next packet most likely uses too.
    recent: Option<(u32, Loan<Region>)>,
    /// The identity of a fault that could not be resolved, whose access is simply denied.
    failed_fault: u64,
    /// The first access that was denied for want of a page.
    pub(crate) fault: Option<Fault>,
}

impl<'a> Keys<'a> {
    pub(crate) fn new(
        table: &'a Table<Region>,
        qp: Qpn,
        pd: Option<Domain>,
        failed_fault: u64,
    ) -> Self {
        Self {
            table,
            qp,
            pd,
            recent: None,
            failed_fault,
            fault: None,
        }
    }

    #[inline]
    pub(super) fn region(&mut self, key: Key) -> Result<&Loan<Region>, Denied> {
        if self
            .recent
            .as_ref()
            .is_none_or(|(index, _)| *index != key.index())
        {
            self.recent = self
                .table
                .get(key.index())
                .map(|region| (key.index(), region));
        }
        let region = self.recent.as_ref().map(|(_, region)| region);
        region
            .filter(|region| Some(region.pd) == self.pd)
            .ok_or(Denied)
    }

    /// Checks the access, and calls `touch` with the memory of the first `len` bytes of `reth`,
    /// piece by piece.
    #[inline]
    pub(crate) fn visit(
        &mut self,
        reth: Reth,
        len: u32,
        access: Access,
        mut touch: impl FnMut(Piece<'_>) -> Option<()>,
    ) -> Result<(), Denied> {
        let (qp, failed_fault) = (self.qp, self.failed_fault);
        let len = len.min(reth.len) as usize;
        let locate = |grant: &Grant| grant.locate(reth.rkey, reth.va, reth.len.into(), access);
        // Accesses take effect in the order of their packets, as a NIC's do: a program may poll a
        // flag that is written after its data, or read such a flag and then the data.
        if access.writes() {
            smp_mb(Write);
        } else if access == Access::REMOTE_READ {
            smp_mb(Read);
        }
        let named = self.region(reth.rkey)?;
        let window = match &named.kind {
            Kind::Window(window) => Some(window.lock()),
            _ => None,
        };
        let (region, through_window) = match &window {
            Some(window) => {
                let (grant, region, base) = window.open_to(qp, access)?;
                (region, Some(locate(grant)?.saturating_add(base)))
            }
            None => (named, None),
        };
        let locate = |grant: &Grant| through_window.map_or_else(|| locate(grant), Ok);
        match &region.kind {
            Kind::OnDemand(grant, memory, _) => {
                let (start, write) = (locate(grant)?, access.writes());
                let Err(absent) = paging::walk(memory, (start, len), write, &mut touch) else {
                    return Ok(());
                };
                let absent = absent.ok_or(Denied)?;
                let rest = (reth.len as usize).saturating_sub(absent.wrapping_sub(start));
                let fault = Fault::new(grant.key, memory, absent, rest, write);
                drop(window);
                if fault.identity() != failed_fault {
                    self.fault.get_or_insert(fault);
                }
                Err(Denied)
            }
            Kind::User { grant, umem, .. } => walk(
                locate(grant)?,
                len,
                |at| umem.pages().span_at(at),
                &mut touch,
            ),
            Kind::Device(grant, memory, base) => walk(
                locate(grant)?.saturating_add(*base),
                len,
                |at| Some(Piece::from(memory.span().skip(at))).filter(|rest| rest.len() > 0),
                &mut touch,
            ),
            Kind::Dma(grant, memory) => walk(
                locate(grant)?,
                len,
                |at| memory.span_at(at as u64),
                &mut touch,
            ),
            Kind::Fast(fast) => {
                let fast = fast.lock();
                walk(
                    locate(fast.grant.as_ref().ok_or(Denied)?)?,
                    len,
                    |at| fast.pages.span_at(at),
                    &mut touch,
                )
            }
            Kind::Window(_) => Err(Denied),
        }
    }

    /// Checks that `key` grants `access` to whatever it covers.
    pub(crate) fn check_whole(&mut self, key: Key, access: Access) -> Result<(), Denied> {
        let qp = self.qp;
        let grant = match &self.region(key)?.kind {
            Kind::User { grant, .. }
            | Kind::OnDemand(grant, ..)
            | Kind::Device(grant, ..)
            | Kind::Dma(grant, _) => *grant,
            Kind::Fast(fast) => fast.lock().grant.ok_or(Denied)?,
            Kind::Window(window) => *window.lock().open_to(qp, access)?.0,
        };
        grant.locate(key, grant.start, 0, access).map(drop)
    }

    /// Makes a region for fast registration valid, with the pages last mapped into it.
    pub(super) fn register(&mut self, operands: &KeyOperands) -> Result<(), Denied> {
        let key = Key(operands.key);
        let Kind::Fast(fast) = &self.region(Key(operands.region))?.kind else {
            return Err(Denied);
        };
        let mut fast = fast.lock();
        if fast.grant.is_some()
            || key.index() != Key(operands.region).index()
            || operands.len > fast.pages.len() as u64
        {
            return Err(Denied);
        }
        let access = Access(operands.access);
        let start = if access.allows(Access::ZERO_BASED) {
            0
        } else {
            operands.address
        };
        fast.grant = Some(Grant {
            key,
            access,
            start,
            len: operands.len,
        });
        Ok(())
    }

    /// Takes back a fast registration or the binding of a type 2 window. Doing so twice is no error.
    pub(crate) fn invalidate(&mut self, key: Key) -> Result<(), Denied> {
        let qp = self.qp;
        match &self.region(key)?.kind {
            Kind::Fast(fast) => {
                let mut fast = fast.lock();
                fast.grant.take_if(|grant| grant.key == key);
                fast.grant.is_none().then_some(()).ok_or(Denied)
            }
            Kind::Window(window) => window.lock().invalidate(key, qp),
            Kind::User { .. } | Kind::OnDemand(..) | Kind::Device(..) | Kind::Dma(..) => {
                Err(Denied)
            }
        }
    }
}

#[inline]
fn walk<'a>(
    mut offset: usize,
    mut len: usize,
    span_at: impl Fn(usize) -> Option<Piece<'a>>,
    touch: &mut impl FnMut(Piece<'_>) -> Option<()>,
) -> Result<(), Denied> {
    while len > 0 {
        let span = span_at(offset).ok_or(Denied)?.take(len);
        touch(span).ok_or(Denied)?;
        offset = offset.wrapping_add(span.len());
        len = len.wrapping_sub(span.len());
    }
    Ok(())
}
