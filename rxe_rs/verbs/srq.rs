// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, basic, XRC and tag-matching.

use kernel::prelude::*;
use kernel::sync::{new_mutex, new_spinlock_irq, Mutex, SpinLockIrq};
use kernel::uaccess::{UserPtr, UserSlice};

use super::abi::{require_feature, CreateSrqResponse, MapInfo, ModifySrqCommand};
use super::cq::CompletionQueue;
use super::domain::Domain;
use super::limits::MAX_WR;
use super::receive_queue::{self, ReceiveBuffers, ReceiveQueue};
use super::ring::{Migration, Producer, RingOptions};
use super::tags::Tags;
use super::Link;
use crate::os::c;
use crate::os::rdma::{Mapping, RecvWr, SrqHandle, SrqInit, SrqKind, SrqOps, Udata};
use crate::os::refusal::{refuse, OrRefuse};
use crate::os::sync::loan::{Loan, Owner};
use crate::os::sync::table::Entry;
use crate::os::sync::tasklet::Tasklet;
use crate::roce::work::Receive;

struct State {
    queue: ReceiveQueue,
    /// Used only by kernel callers.
    producer: Producer,
    /// The event is raised, once, when fewer receives than this are left. Zero disarms it.
    limit: u32,
}

/// What makes a shared receive queue an XRC one.
pub(crate) struct XrcPart {
    pub(crate) domain: Domain,
    pub(crate) cq: Loan<CompletionQueue>,
}

/// The part of a shared receive queue that responders take from.
#[pin_data]
pub(crate) struct SharedQueue {
    /// Tells this queue from a later one with the same number.
    pub(crate) serial: u64,
    pub(crate) pd: Domain,
    pub(crate) xrc: Option<XrcPart>,
    pub(crate) tags: Option<Pin<KBox<Tags>>>,
    pub(super) max_sge: u32,
    #[pin]
    state: SpinLockIrq<State>,
    #[pin]
    notifier: Tasklet<SharedQueue>,
    handle: Loan<SrqHandle>,
}

impl SharedQueue {
    pub(crate) fn len(&self) -> u32 {
        self.state.lock().queue.len()
    }

    pub(crate) fn take(&self, buffers: &mut ReceiveBuffers) -> Option<Receive> {
        let mut state = self.state.lock();
        let receive = state.queue.take(buffers)?;
        if state.limit > 0 && state.queue.len() < state.limit {
            state.limit = 0;
            self.notifier.schedule();
        }
        Some(receive)
    }
}

pub(crate) struct Srq {
    entry: Entry<SharedQueue>,
    pub(super) queue: Owner<SharedQueue>,
    mapping: Pin<KBox<Mutex<Option<Mapping>>>>,
    is_mapped: bool,
}

impl SrqOps<Link> for Srq {
    fn create(link: &Link, init: SrqInit<'_, Link>, udata: Option<Udata<'_>>) -> Result<Self> {
        let SrqInit {
            pd,
            kind,
            attr,
            handle,
        } = init;
        if attr.max_wr == 0
            || udata
                .as_ref()
                .is_some_and(|udata| !udata.expects::<CreateSrqResponse>())
        {
            return Err(refuse(
                EINVAL,
                "the SRQ's size is zero, or the response has no room",
            ));
        }
        attr.max_sge = attr.max_sge.max(1);
        let (xrc, tags) = match kind {
            SrqKind::Basic => (None, None),
            SrqKind::Xrc(xrcd, cq) => (
                Some(XrcPart {
                    domain: xrcd.domain,
                    cq: cq.queue.lend(),
                }),
                None,
            ),
            SrqKind::TagMatching { max_tags, cq } => {
                // The kernel's verbs have no way to list a tag.
                let udata = udata
                    .as_ref()
                    .or_refuse(EOPNOTSUPP, "tag matching is for processes")?;
                require_feature(udata, c::RXE_RS_FEATURE_TAGS)?;
                (None, Some(Tags::new(max_tags, cq.queue.lend())?))
            }
        };
        let options = RingOptions::requested(udata.as_ref())?;
        let (queue, ring) = ReceiveQueue::new(&mut attr.max_wr, attr.max_sge, options)?;
        let is_mapped = udata.is_some();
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
        let state = State {
            queue,
            producer: Producer::new(ring),
            // The limit is armed only by a modification.
            limit: 0,
        };
        let queue = Owner::new(pin_init!(SharedQueue {
            serial: link.device.serial(),
            pd: pd.domain,
            xrc,
            tags,
            max_sge: attr.max_sge,
            state <- new_spinlock_irq!(state),
            notifier <- Tasklet::new(|queue: &SharedQueue| queue.handle.limit_reached()),
            handle,
        }))?;
        queue.notifier.start(queue.lend());
        Ok(Self {
            entry: entry.publish(queue.lend()),
            queue,
            mapping,
            is_mapped,
        })
    }

    fn number(&self) -> u32 {
        self.entry.number()
    }

    fn modify(&self, attr: &c::ib_srq_attr, mask: u32, udata: Option<Udata<'_>>) -> Result {
        let command: Option<ModifySrqCommand> = udata.as_ref().map(Udata::request).transpose()?;
        match command.unwrap_or_default() {
            ModifySrqCommand { reserved: 1.., .. } => {
                return Err(refuse(EOPNOTSUPP, "a reserved field is set"))
            }
            ModifySrqCommand { operations: 0, .. } => {}
            command => {
                let tags = self.queue.tags.as_ref().filter(|_| mask == 0);
                return tags
                    .or_refuse(
                        EINVAL,
                        "list operations need a tag-matching SRQ and no attribute",
                    )?
                    .operate(command.operations_address, command.operations);
            }
        }
        let mut mapping = self.mapping.lock();
        let current = self.query();
        let resizing = mask & c::IB_SRQ_MAX_WR != 0;
        let mut max_wr = if resizing {
            attr.max_wr
        } else {
            current.max_wr
        };
        let limit = (mask & c::IB_SRQ_LIMIT != 0).then_some(attr.srq_limit);
        if mask & !(c::IB_SRQ_MAX_WR | c::IB_SRQ_LIMIT) != 0
            || max_wr == 0
            || limit.unwrap_or(current.srq_limit) > max_wr
        {
            return Err(refuse(
                EINVAL,
                "an attribute is unknown, the size is zero, or the limit is above it",
            ));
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
            Migration::run(ring, |migration| {
                let State {
                    queue, producer, ..
                } = &mut *self.queue.state.lock();
                queue.consumer.move_to(migration, producer)
            })?;
            *mapping = new_mapping;
        }
        if let Some(limit) = limit {
            self.queue.state.lock().limit = limit;
        }
        Ok(())
    }

    fn query(&self) -> c::ib_srq_attr {
        let state = self.queue.state.lock();
        c::ib_srq_attr {
            max_wr: state.queue.consumer.capacity().min(MAX_WR),
            max_sge: self.queue.max_sge,
            srq_limit: state.limit,
        }
    }

    fn post<'a>(&self, mut requests: impl Iterator<Item = RecvWr<'a>>) -> Result {
        if self.is_mapped {
            return Err(refuse(EINVAL, "a process posts through its ring"));
        }
        let mut state = self.queue.state.lock();
        requests.try_for_each(|request| {
            receive_queue::post(&mut state.producer, self.queue.max_sge, &request)
        })
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        self.queue.notifier.stop();
    }
}
