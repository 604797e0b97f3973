// SPDX-License-Identifier: GPL-2.0

//! The verbs on shared receive queues: basic, XRC and tag-matching.

use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};
use kernel::uaccess::{UserPtr, UserSlice};

use super::Link;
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

pub(crate) struct Srq {
    entry: Entry<SharedQueue>,
    pub(crate) queue: Owner<SharedQueue>,
    mapping: Pin<KBox<Mutex<Option<Mapping>>>>,
}

impl SrqOps<Link> for Srq {
    fn create(link: &Link, init: SrqInit<'_, Link>, udata: Option<Udata<'_>>) -> Result<Self> {
        let (pd, attr) = (init.pd.domain, init.attr);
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
        Ok(Self {
            entry: entry.publish(queue.lend()),
            queue,
            mapping,
        })
    }

    fn number(&self) -> u32 {
        self.entry.number()
    }

    fn modify(&self, attr: &SrqAttr, mask: SrqMask, udata: Option<Udata<'_>>) -> Result {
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
        }
        if let Some(limit) = limit {
            self.queue.set_limit(limit);
        }
        Ok(())
    }

    fn query(&self) -> SrqAttr {
        self.queue.attributes()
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
