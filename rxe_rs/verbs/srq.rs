// SPDX-License-Identifier: GPL-2.0

//! The verbs on shared receive queues: basic, XRC and tag-matching.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Mutex};
use kernel::uaccess::{UserPtr, UserSlice};

use super::Link;
use crate::control::abi::{Feature, Object, SrqCreated, Verb};
use crate::os::rdma::types::{Features, SrqAttr, SrqMask};
use crate::os::rdma::{Mapping, SgeList, SrqInit, SrqKind, SrqOps, Udata};
use crate::os::refusal::{ensure, refuse, OrRefuse};
use crate::os::sync::loan::Owner;
use crate::os::sync::table::Entry;
use crate::queue::abi::{require_feature, CreateSrqResponse, MapInfo, ModifySrqCommand};
use crate::queue::receive_queue::{self, ReceiveQueue};
use crate::queue::ring::RingOptions;
use crate::queue::srq::{SharedQueue, XrcPart};
use crate::queue::tags::Tags;
use crate::session::{Caller, Tracked};

pub(crate) struct Srq {
    entry: Entry<SharedQueue>,
    pub(crate) queue: Owner<SharedQueue>,
    mapping: Pin<KBox<Mutex<Option<Mapping>>>>,
    /// The `max_wr` that the caller knows of.
    granted: Atomic<u32>,
    tracked: Tracked,
}

impl Srq {
    /// Gives the caller its part of the `room` that the ring has.
    fn grant(&self, caller: &Caller, asked: u32, room: u32) -> u32 {
        let (queue, max_wr) = (&self.queue, caller.grant(asked, room, |it| it.max_srq_wr));
        self.granted.store(max_wr, Relaxed);
        let of_tags = queue.tags.as_ref().map(|tags| &tags.cq);
        let cq = queue.xrc.as_ref().map(|xrc| &xrc.cq).or(of_tags);
        let created = |pid| SrqCreated {
            srq: queue.serial,
            pid,
            pd: queue.pd.0,
            cq: cq.map_or(0, |cq| cq.serial),
            max_wr: max_wr.into(),
        };
        caller.log(created, &[]);
        max_wr
    }
}

impl SrqOps<Link> for Srq {
    fn create(link: &Link, init: SrqInit<'_, Link>, udata: Option<Udata<'_>>) -> Result<Self> {
        let caller = link.call(Verb::CreateSrq, udata.is_some())?;
        let (pd, asked, attr) = (init.pd.domain, init.attr.max_wr, init.attr);
        caller.require(Feature::Srq)?;
        caller.check(asked, |it| it.max_srq_wr)?;
        caller.check(attr.max_sge, |it| it.max_srq_sge)?;
        let tracked = caller.track(Object::Srq)?;
        let has_room = udata
            .as_ref()
            .is_none_or(Udata::expects::<CreateSrqResponse>);
        let reason = "the SRQ's size is zero, or the response has no room";
        ensure(attr.max_wr > 0 && has_room, EINVAL, reason)?;
        attr.max_sge = attr.max_sge.max(1);
        let (xrc, tags) = match init.kind {
            SrqKind::Basic => (None, None),
            SrqKind::Xrc(xrcd, cq) => {
                let (domain, cq) = (xrcd.domain, cq.queue.lend());
                (Some(XrcPart { domain, cq }), None)
            }
            SrqKind::TagMatching { max_tags, cq } => {
                // The kernel's verbs have no operations on a tag list.
                let udata = udata
                    .as_ref()
                    .or_refuse(EOPNOTSUPP, "tag matching is for processes")?;
                require_feature(udata, Features::TAGS)?;
                (None, Some(Tags::new(max_tags, cq.queue.lend())?))
            }
        };
        let options = RingOptions::requested(udata.as_ref())?;
        let (queue, ring) = ReceiveQueue::new(&mut attr.max_wr, attr.max_sge, options)?;
        let mapping = ring.export(udata.as_ref())?;
        let entry = Entry::reserve(&link.device.srqs)?;
        if let Some(mut udata) = udata {
            udata.respond(CreateSrqResponse {
                ring: MapInfo::new(mapping.as_ref())?,
                number: entry.number(),
                reserved: 0,
            })?;
        }
        let mapping = KBox::pin_init(new_mutex!(mapping), GFP_KERNEL_ACCOUNT)?;
        let serial = link.device.serial();
        let queue = SharedQueue::new(serial, pd, xrc, tags, (queue, ring), init.handle)?;
        let this = Self {
            entry: entry.publish(queue.lend()),
            queue,
            mapping,
            granted: Atomic::new(0),
            tracked: tracked.named(serial),
        };
        attr.max_wr = this.grant(&caller, asked, attr.max_wr);
        Ok(this)
    }

    fn number(&self) -> u32 {
        self.entry.number()
    }

    fn modify(
        &self,
        link: &Link,
        attr: &SrqAttr,
        mask: SrqMask,
        udata: Option<Udata<'_>>,
    ) -> Result {
        let command: Option<ModifySrqCommand> = udata.as_ref().map(Udata::request).transpose()?;
        if let Some(command) = command {
            ensure(command.reserved == 0, EOPNOTSUPP, "a reserved field is set")?;
            if command.operations > 0 {
                let reason = "list operations need a tag-matching SRQ and no attribute";
                ensure(mask == SrqMask::default(), EINVAL, reason)?;
                let tags = self.queue.tags.as_ref().or_refuse(EINVAL, reason)?;
                return tags.operate(command.operations_address, command.operations);
            }
        }
        let caller = link
            .device
            .call(Verb::ModifySrq, self.tracked.session(), None)?;
        let mut mapping = self.mapping.lock();
        let current = self.query();
        let resizing = mask.has(SrqMask::MAX_WR);
        let mut max_wr = if resizing { attr } else { &current }.max_wr;
        let limit = mask.has(SrqMask::LIMIT).then_some(attr.srq_limit);
        if !mask.is_within(SrqMask::MAX_WR | SrqMask::LIMIT)
            || max_wr == 0
            || limit.unwrap_or(current.srq_limit) > max_wr
        {
            let reason = "an attribute is unknown, the size is zero, or the limit is above it";
            return Err(refuse(EINVAL, reason));
        }
        if resizing {
            caller.check(max_wr, |it| it.max_srq_wr)?;
            let ring =
                receive_queue::new_ring(&mut max_wr, self.queue.max_sge, RingOptions::default())?;
            let new_mapping = ring.export(udata.as_ref())?;
            if let Some(command) = command {
                let info = MapInfo::new(new_mapping.as_ref())?;
                let address = UserPtr::from_addr(command.map_info_address as usize);
                UserSlice::new(address, size_of_val(&info))
                    .writer()
                    .write_slice(info.as_bytes())?;
            }
            self.queue.resize(ring)?;
            *mapping = new_mapping;
            self.grant(&caller, attr.max_wr, max_wr);
        }
        if let Some(limit) = limit {
            self.queue.set_limit(limit);
        }
        Ok(())
    }

    fn query(&self) -> SrqAttr {
        SrqAttr {
            max_wr: self.granted.load(Relaxed),
            ..self.queue.attributes()
        }
    }

    fn post(&self, request: &SgeList<'_>) -> Result {
        self.queue.post(request)
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        self.queue.silence();
    }
}
