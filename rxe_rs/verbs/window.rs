// SPDX-License-Identifier: GPL-2.0

//! Memory windows of type 1 and type 2B (10.6.7).

use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;

use super::abi::KeyOperands;
use super::domain::Pd;
use super::region::{Grant, Keys, Kind, Published, Region};
use super::Link;
use crate::os::c;
use crate::os::rdma::MwOps;
use crate::os::refusal::refuse;
use crate::os::sync::bottom_half::new_spinlock_bh;
use crate::os::sync::loan::Loan;
use crate::roce::number::{Key, Qpn};
use crate::roce::qp::Access;
use crate::roce::receive::Denied;

const REMOTE_CHANGES: u32 = Access::REMOTE_WRITE.0 | Access::REMOTE_ATOMIC.0;
const REMOTE_RIGHTS: u32 = REMOTE_CHANGES | Access::REMOTE_READ.0 | c::IB_ACCESS_FLUSH_GLOBAL;

pub(crate) struct Mw(Published);

impl MwOps<Link> for Mw {
    fn allocate(link: &Link, pd: &Pd, kind: c::ib_mw_type) -> Result<Self> {
        let type_2 = match kind {
            c::IB_MW_TYPE_1 => false,
            c::IB_MW_TYPE_2 => true,
            _ => return Err(refuse(EINVAL, "the type of window is unknown")),
        };
        let kind = |key| {
            let window = new_spinlock_bh!(Window {
                type_2,
                key,
                binding: None
            });
            Ok(Kind::Window(KBox::pin_init(window, GFP_KERNEL_ACCOUNT)?))
        };
        Published::new(&link.device.regions, pd.domain, kind).map(Self)
    }

    fn key(&self) -> u32 {
        self.0.key.0
    }
}

pub(super) struct Window {
    type_2: bool,
    key: Key,
    binding: Option<Binding>,
}

/// A window's view of a user region, which counts it and cannot be deregistered meanwhile.
struct Binding {
    grant: Grant,
    region: Loan<Region>,
    /// Where the window starts in the region.
    base: usize,
    /// Only this queue pair may use a type 2 window.
    qp: Option<Qpn>,
}

impl Binding {
    fn new(
        region: Loan<Region>,
        operands: &KeyOperands,
        key: Key,
        qp: Option<Qpn>,
    ) -> Result<Self, Denied> {
        let (grant, windows) = region.kind.bindable().ok_or(Denied)?;
        let local_write = if operands.access & REMOTE_CHANGES != 0 {
            Access::LOCAL_WRITE.0
        } else {
            0
        };
        let needed = Access(Access::BIND_WINDOW.0 | local_write);
        let base = grant.locate(Key(operands.region), operands.address, operands.len, needed)?;
        let zero_based = Access(operands.access).allows(Access::ZERO_BASED);
        let persistent = operands.access & c::IB_ACCESS_FLUSH_PERSISTENT != 0;
        if grant.access.allows(Access::ZERO_BASED) || (zero_based && qp.is_none()) || persistent {
            return Err(Denied);
        }
        let mut count = windows.load(Relaxed);
        while let Err(current) =
            windows.cmpxchg(count.max(0), count.max(0).saturating_add(1), Relaxed)
        {
            count = Some(current).filter(|&count| count >= 0).ok_or(Denied)?;
        }
        let start = if zero_based { 0 } else { operands.address };
        let grant = Grant {
            key,
            access: Access(operands.access & REMOTE_RIGHTS),
            start,
            len: operands.len,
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
        if let Some((_, windows)) = self.region.kind.bindable() {
            windows.fetch_sub(1, Relaxed);
        }
    }
}

impl Window {
    /// The grant, the region and the window's offset in it, for a request through `qp`.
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

impl Keys<'_> {
    /// Binds a window. A length of zero unbinds one of type 1.
    pub(super) fn bind(&mut self, operands: &KeyOperands) -> Result<(), Denied> {
        let region = (operands.len > 0)
            .then(|| self.region(Key(operands.region)).cloned())
            .transpose()?;
        let qp = self.qp;
        let Kind::Window(window) = &self.region(Key(operands.window))?.kind else {
            return Err(Denied);
        };
        let mut window = window.lock();
        // The library tracks the key of a type 1 window; that of a type 2 is the program's affair.
        let valid = if window.type_2 {
            window.binding.is_none() && region.is_some()
        } else {
            window.key == Key(operands.window)
        };
        if !valid {
            return Err(Denied);
        }
        let key = Key::new(window.key.index(), operands.key as u8);
        let qp = window.type_2.then_some(qp);
        window.binding = region
            .map(|region| Binding::new(region, operands, key, qp))
            .transpose()?;
        window.key = key;
        Ok(())
    }
}
