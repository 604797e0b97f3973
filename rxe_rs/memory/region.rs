// SPDX-License-Identifier: GPL-2.0

//! What an lkey or rkey stands for: a memory region or window, its PD, range and access rights.

use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use kernel::sync::{Arc, SpinLockIrq};

use super::window::MemoryWindow;
use crate::os::rdma::{KernelMemory, OnDemand, PageList, Umem};
use crate::os::shared::SharedMemory;
use crate::os::sync::bottom_half::SpinLockBh;
use crate::os::sync::loan::Owner;
use crate::os::sync::table::{Entry, Table};
use crate::roce::number::Key;
use crate::roce::qp::Access;
use crate::roce::receive::Denied;

/// The access flags that only registering and binding look at by name.
impl Access {
    pub(crate) const ON_DEMAND: Self = Self(1 << 6);
    pub(crate) const FLUSH_GLOBAL: Self = Self::flush(1);
    pub(crate) const FLUSH_PERSISTENT: Self = Self::flush(2);
}

/// Identifies a PD or an XRC domain within its device. A value is never reused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Domain(pub(crate) u64);

/// A key's rights to a range of addresses.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) key: Key,
    pub(crate) access: Access,
    pub(crate) start: u64,
    pub(crate) len: u64,
}

impl Grant {
    /// A grant of `len` bytes at `iova`, or at zero if `access` is zero-based.
    pub(crate) fn new(key: Key, access: Access, iova: u64, len: u64) -> Self {
        let zero_based = access.allows(Access::ZERO_BASED);
        let start = if zero_based { 0 } else { iova };
        Self {
            key,
            access,
            start,
            len,
        }
    }

    /// The offset of the `len` bytes at `address`, if they are all within the grant.
    pub(crate) fn locate(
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
pub(crate) struct FastRegion {
    pub(crate) pages: PageList,
    /// Present from registration to invalidation.
    pub(crate) grant: Option<Grant>,
}

/// A region whose grant can change is locked during each access, so that none outlasts the grant.
pub(crate) enum Kind {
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
    Window(Pin<KBox<SpinLockBh<MemoryWindow>>>),
}

impl Kind {
    /// The grant and the count of windows, if this is a region that takes windows.
    pub(crate) fn bindable(&self) -> Option<(&Grant, &Atomic<i32>)> {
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
    pub(crate) pd: Domain,
    pub(crate) kind: Kind,
}

/// A region and its key. Dropping it waits for the accesses in progress, and none follows.
pub(crate) struct Published {
    entry: Entry<Region>,
    pub(crate) region: Owner<Region>,
    pub(crate) key: Key,
}

impl Published {
    pub(crate) fn new(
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
    pub(crate) fn replace(&mut self, region: Owner<Region>) {
        self.entry.replace(region.lend());
        self.region = region;
    }
}
