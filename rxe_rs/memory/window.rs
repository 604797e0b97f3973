// SPDX-License-Identifier: GPL-2.0

//! Memory windows of type 1 and type 2B (10.6.7): rkeys for a part of a region.

use kernel::sync::atomic::Relaxed;

use super::region::{Grant, Kind, Region};
use crate::os::sync::loan::Loan;
use crate::roce::number::{Key, Qpn};
use crate::roce::qp::Access;
use crate::roce::receive::Denied;

const REMOTE_CHANGES: u32 = Access::REMOTE_WRITE.0 | Access::REMOTE_ATOMIC.0;
const REMOTE_RIGHTS: u32 = REMOTE_CHANGES | Access::REMOTE_READ.0 | Access::FLUSH_GLOBAL.0;

pub(crate) struct MemoryWindow {
    type_2: bool,
    key: Key,
    binding: Option<Binding>,
}

/// The part of a region that a window is bound to. The region cannot be deregistered meanwhile.
struct Binding {
    grant: Grant,
    region: Loan<Region>,
    /// Where the window starts in the region.
    base: usize,
    /// Only this QP may use a type 2 window.
    qp: Option<Qpn>,
}

impl Binding {
    fn new(
        (lkey, region): (Key, Loan<Region>),
        asked: Grant,
        qp: Option<Qpn>,
    ) -> Result<Self, Denied> {
        let (Kind::User(grant, _) | Kind::OnDemand(grant, _)) = &region.kind else {
            return Err(Denied);
        };
        let local_write = if asked.access.0 & REMOTE_CHANGES != 0 {
            Access::LOCAL_WRITE.0
        } else {
            0
        };
        let needed = Access(Access::BIND_WINDOW.0 | local_write);
        let base = grant.locate(lkey, asked.start, asked.len, needed)?;
        let zero_based = asked.access.allows(Access::ZERO_BASED);
        let persistent = asked.access.allows(Access::FLUSH_PERSISTENT);
        if grant.access.allows(Access::ZERO_BASED) || (zero_based && qp.is_none()) || persistent {
            return Err(Denied);
        }
        let windows = &region.windows;
        let mut count = windows.load(Relaxed);
        while let Err(current) =
            windows.cmpxchg(count.max(0), count.max(0).saturating_add(1), Relaxed)
        {
            count = Some(current).filter(|&count| count >= 0).ok_or(Denied)?;
        }
        let start = if zero_based { 0 } else { asked.start };
        let grant = Grant {
            key: asked.key,
            access: Access(asked.access.0 & REMOTE_RIGHTS),
            start,
            len: asked.len,
        };
        Ok(Self {
            grant,
            region,
            base,
            qp,
        })
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.region.windows.fetch_sub(1, Relaxed);
    }
}

impl MemoryWindow {
    pub(crate) fn new(key: Key, type_2: bool) -> Self {
        Self {
            type_2,
            key,
            binding: None,
        }
    }

    /// Binds the window, which the request has named by `rkey`, or unbinds it without a `region`.
    pub(super) fn bind(
        &mut self,
        rkey: Key,
        region: Option<(Key, Loan<Region>)>,
        asked: Grant,
        qp: Qpn,
    ) -> Result<(), Denied> {
        // libibverbs tracks the rkey of a type 1 window, but leaves that of a type 2 to the program.
        let valid = if self.type_2 {
            self.binding.is_none() && region.is_some()
        } else {
            self.key == rkey
        };
        if !valid {
            return Err(Denied);
        }
        let key = Key::new(self.key.index(), asked.key.0 as u8);
        let qp = self.type_2.then_some(qp);
        self.binding = region
            .map(|region| Binding::new(region, Grant { key, ..asked }, qp))
            .transpose()?;
        self.key = key;
        Ok(())
    }

    /// Checks that `qp` may use the window for a remote access. Returns the grant, the region and
    /// the window's offset in it.
    pub(super) fn open_to(
        &self,
        qp: Qpn,
        access: Access,
    ) -> Result<(&Grant, &Loan<Region>, usize), Denied> {
        let binding = self.binding.as_ref().ok_or(Denied)?;
        let permitted = access.0 & REMOTE_RIGHTS != 0 && binding.qp.is_none_or(|own| own == qp);
        permitted
            .then_some((&binding.grant, &binding.region, binding.base))
            .ok_or(Denied)
    }

    pub(super) fn invalidate(&mut self, key: Key, qp: Qpn) -> Result<(), Denied> {
        let foreign = self
            .binding
            .as_ref()
            .is_some_and(|binding| binding.qp != Some(qp));
        if !self.type_2 || key != self.key || foreign {
            return Err(Denied);
        }
        self.binding = None;
        Ok(())
    }
}
