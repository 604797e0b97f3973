// SPDX-License-Identifier: GPL-2.0

//! The verbs on completion queues.

use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};

use super::Link;
use crate::memory::Share;
use crate::os::rdma::types::CqFlags;
use crate::os::rdma::{CqHandle, CqOps, Mapping, Udata};
use crate::os::refusal::{ensure, refuse};
use crate::os::sync::loan::{Loan, Owner};
use crate::queue::abi::MapInfo;
use crate::queue::cq::{self, CompletionQueue};
use crate::queue::limits::MAX_CQE;
use crate::queue::ring::{Ring, RingOptions};

pub(crate) struct Cq {
    pub(crate) queue: Owner<CompletionQueue>,
    mapping: Pin<KBox<Mutex<Option<Mapping>>>>,
    _share: Share,
}

/// Makes a ring for at least `entries`, and tells the process behind `udata` where it is.
fn new_ring(
    entries: &mut u32,
    timed: bool,
    mut udata: Udata<'_>,
) -> Result<(Ring, Option<Mapping>)> {
    ensure(
        udata.expects::<MapInfo>(),
        EINVAL,
        "the response has no room",
    )?;
    let ring = cq::new_ring(*entries, timed, RingOptions::requested(Some(&udata))?)?;
    let mapping = ring.export(Some(&udata))?;
    udata.respond(MapInfo::new(mapping.as_ref())?)?;
    *entries = ring.capacity();
    Ok((ring, mapping))
}

fn check_size(entries: u32) -> Result {
    let reason = "the CQ's size is zero or above max_cqe";
    ensure((1..=MAX_CQE).contains(&entries), EINVAL, reason)
}

impl CqOps<Link> for Cq {
    fn create(
        link: &Link,
        entries: &mut u32,
        flags: CqFlags,
        handle: Loan<CqHandle>,
        udata: Option<Udata<'_>>,
    ) -> Result<Self> {
        let (timed, is_kernel) = (flags != CqFlags::default(), udata.is_none());
        if timed && (is_kernel || flags != CqFlags::TIMESTAMP_COMPLETION) {
            let reason = "the only flag of a CQ is for timestamps, and for processes";
            return Err(refuse(EOPNOTSUPP, reason));
        }
        let share = link.cqs.take()?;
        check_size(*entries)?;
        let mapped = udata.map(|udata| new_ring(entries, timed, udata));
        let (ring, mapping) = mapped.transpose()?.unzip();
        Ok(Self {
            mapping: KBox::pin_init(new_mutex!(mapping.flatten()), GFP_KERNEL_ACCOUNT)?,
            queue: CompletionQueue::new(ring, timed, handle)?,
            _share: share,
        })
    }

    fn resize(&self, entries: &mut u32, udata: Udata<'_>) -> Result {
        check_size(*entries)?;
        let mut mapping = self.mapping.lock();
        let (ring, new_mapping) = new_ring(entries, self.queue.timed, udata)?;
        self.queue.resize(ring)?;
        *mapping = new_mapping;
        Ok(())
    }

    fn arm(&self, solicited_only: bool) -> bool {
        self.queue.arm(solicited_only)
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.queue.silence();
    }
}
