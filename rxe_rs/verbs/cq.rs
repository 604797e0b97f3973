// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use core::mem::size_of;

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, new_spinlock_irq, Mutex, SpinLockIrq};

use super::abi::{Cqe, CqeTag, CqeTime, MapInfo, CQE_TIME, USER_WC_WITH_INVALIDATE};
use super::limits::MAX_CQE;
use super::quota::Share;
use super::ring::{Consumer, Migration, Producer, Ring, RingOptions};
use super::Link;
use crate::os::rdma::{CqHandle, CqOps, Mapping, QpToken, Udata, WorkCompletion, PORT};
use crate::os::refusal::refuse;
use crate::os::sync::loan::{Loan, Owner};
use crate::os::sync::tasklet::Tasklet;
use crate::os::{c, now, real_time};
use crate::roce::number::Qpn;
use crate::roce::opcode::{ImmOrInv, Operation};
use crate::roce::tags::{Label, Tagging};
use crate::roce::work::{LocalVerb, Received, Request, Status, Verb};

/// What follows a [`Cqe`] in a ring that is not mapped.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
struct KernelPart {
    qp: QpToken,
    vlan: u16,
    network_type: u16,
    unused: u32,
}

const SLOT_SIZE: usize = size_of::<Cqe>() + size_of::<KernelPart>();
const TIMED_SLOT_SIZE: usize = CQE_TIME + size_of::<CqeTime>();
static_assert!(size_of::<CqeTag>() == size_of::<KernelPart>() && SLOT_SIZE == CQE_TIME);

/// RoCE has no service level on the wire. In its place NICs tell a process the IP version of a
/// datagram, and UCX goes by that to find the addresses in the GRH.
const SL_IPV6: u8 = 1;
const SL_IPV4: u8 = 2;

/// What a completion says beyond its [`Cqe`].
#[derive(Clone, Copy, Default)]
struct CqeInfo {
    arrival: Option<Arrival>,
    /// Present with the opcodes of tag matching.
    label: Option<Label>,
    solicited: bool,
}

/// The queue pair that a completion belongs to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub(crate) number: Qpn,
    pub(crate) token: QpToken,
}

/// How a datagram came in.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) ipv4: bool,
    pub(crate) vlan: Option<u16>,
}

/// A completion was lost for lack of room.
pub(crate) struct Overflow;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Armed {
    No,
    ForSolicited,
    ForAny,
}

struct State {
    producer: Producer,
    /// Present if the kernel polls the queue.
    consumer: Option<Consumer>,
    armed: Armed,
    /// Calls of the completion handler that are due.
    notifications: u32,
    /// The latest completion was lost. A run of such losses raises one event.
    overflowed: bool,
    overflow_due: bool,
}

/// The part of a completion queue that queue pairs add to.
#[pin_data]
pub(crate) struct CompletionQueue {
    #[pin]
    state: SpinLockIrq<State>,
    /// Calls the handlers, so that they run one at a time and with no lock held.
    #[pin]
    notifier: Tasklet<CompletionQueue>,
    handle: Loan<CqHandle>,
    polled_late: Atomic<bool>,
    timed: bool,
}

impl CompletionQueue {
    pub(crate) fn complete_send(
        &self,
        origin: Origin,
        request: &Request,
        status: Status,
    ) -> Result<(), Overflow> {
        let len = request.reth.len;
        let (opcode, byte_len) = match request.verb {
            Verb::Remote(Operation::Write) => (c::IB_WC_RDMA_WRITE, len),
            Verb::Remote(Operation::Read) => (c::IB_WC_RDMA_READ, len),
            Verb::Remote(Operation::CompareSwap) => (c::IB_WC_COMP_SWAP, 8),
            Verb::Remote(Operation::FetchAdd) => (c::IB_WC_FETCH_ADD, 8),
            Verb::Remote(Operation::Flush) => (c::IB_WC_FLUSH, len),
            Verb::Remote(Operation::AtomicWrite) => (c::IB_WC_ATOMIC_WRITE, 8),
            Verb::Remote(_) => (c::IB_WC_SEND, len),
            Verb::Local(LocalVerb::Invalidate) => (c::IB_WC_LOCAL_INV, 0),
            Verb::Local(LocalVerb::Register) => (c::IB_WC_REG_MR, 0),
            Verb::Local(LocalVerb::Bind) => (c::IB_WC_BIND_MW, 0),
        };
        let cqe = Cqe {
            wr_id: request.wr_id,
            status: status as u32,
            opcode,
            byte_len,
            ..Cqe::default()
        };
        self.push(origin, cqe, CqeInfo::default())
    }

    pub(crate) fn complete_receive(
        &self,
        origin: Origin,
        received: &Received,
        arrival: Option<Arrival>,
    ) -> Result<(), Overflow> {
        let (flags, imm_or_rkey) = match received.imm_or_inv {
            ImmOrInv::None => (0, 0),
            ImmOrInv::Immediate => (c::IB_WC_WITH_IMM, received.imm_or_rkey.to_be()),
            ImmOrInv::Invalidate => (c::IB_WC_WITH_INVALIDATE, received.imm_or_rkey),
        };
        let (opcode, tag_flags, label) = match received.tagging {
            Tagging::None if received.operation == Operation::Write => {
                (c::IB_WC_RECV_RDMA_WITH_IMM, 0, None)
            }
            Tagging::None => (c::IB_WC_RECV, 0, None),
            Tagging::Untagged => (c::RXE_RS_WC_TM_NO_TAG, 0, Some(Label::default())),
            Tagging::Unexpected { sync_wanted } => (
                c::RXE_RS_WC_TM_RECV,
                sync_flag(sync_wanted),
                Some(Label::default()),
            ),
            Tagging::Matched {
                label,
                finished,
                sync_wanted,
            } => {
                let flags = c::RXE_RS_WC_TM_MATCH | sync_flag(sync_wanted);
                (
                    c::RXE_RS_WC_TM_RECV,
                    flags | data_flag(finished, received),
                    Some(label),
                )
            }
            Tagging::Finished => (
                c::RXE_RS_WC_TM_RECV,
                data_flag(true, received),
                Some(Label::default()),
            ),
        };
        let cqe = Cqe {
            wr_id: received.wr_id,
            status: received.status as u32,
            opcode,
            byte_len: received.len,
            imm_or_rkey,
            source_qp: received.source.get(),
            flags: flags | tag_flags | arrival.map_or(0, |_| c::IB_WC_GRH),
            // Not for kernel callers, whose `sl` the core copies into the address of a reply.
            sl: arrival.map_or(0, |arrival| if arrival.ipv4 { SL_IPV4 } else { SL_IPV6 }),
            ..Cqe::default()
        };
        let solicited = received.solicited;
        self.push(
            origin,
            cqe,
            CqeInfo {
                arrival,
                label,
                solicited,
            },
        )
    }

    pub(super) fn complete_list_operation(
        &self,
        wr_id: u64,
        opcode: u32,
        status: Status,
        sync_wanted: bool,
    ) -> Result<(), Overflow> {
        let cqe = Cqe {
            wr_id,
            status: status as u32,
            opcode,
            flags: sync_flag(sync_wanted),
            ..Cqe::default()
        };
        let details = CqeInfo {
            label: Some(Label::default()),
            ..CqeInfo::default()
        };
        self.push(Origin::default(), cqe, details)
    }

    #[inline]
    fn push(&self, origin: Origin, mut cqe: Cqe, details: CqeInfo) -> Result<(), Overflow> {
        (cqe.qp, cqe.port) = (origin.number.get(), PORT as u8);
        let mut state = self.state.lock();
        let kernel_part = state
            .consumer
            .is_some()
            .then(|| KernelPart::new(origin, details.arrival, &mut cqe.flags));
        if kernel_part.is_none() && cqe.flags & c::IB_WC_WITH_INVALIDATE != 0 {
            cqe.flags ^= c::IB_WC_WITH_INVALIDATE | USER_WC_WITH_INVALIDATE;
        }
        self.polled_late.store(state.producer.len() > 0, Relaxed);
        let pushed = state.producer.push(|slot| {
            slot.store(0, cqe)?;
            if self.timed {
                let monotonic = now();
                let real = real_time(monotonic);
                slot.store(CQE_TIME, CqeTime { monotonic, real })?;
            }
            match (kernel_part, details.label) {
                (Some(part), _) => slot.store(size_of::<Cqe>(), part),
                (None, Some(Label { tag, context })) => slot.store(
                    size_of::<Cqe>(),
                    CqeTag {
                        tag,
                        context,
                        reserved: 0,
                    },
                ),
                (None, None) => Some(()),
            }
        });
        if pushed.is_err() {
            if !core::mem::replace(&mut state.overflowed, true) {
                state.overflow_due = true;
                self.notifier.schedule();
            }
            return Err(Overflow);
        }
        state.overflowed = false;
        let urgent = details.solicited || cqe.status != c::IB_WC_SUCCESS;
        if state.armed
            >= if urgent {
                Armed::ForSolicited
            } else {
                Armed::ForAny
            }
        {
            state.armed = Armed::No;
            state.notifications = state.notifications.saturating_add(1);
            self.notifier.schedule();
        }
        Ok(())
    }

    /// Whether the latest completion found others that had not been polled.
    pub(crate) fn is_polled_late(&self) -> bool {
        self.polled_late.load(Relaxed)
    }

    /// Removes a queue pair's completions, if the kernel polls the queue.
    ///
    /// A process may be reading its ring at this moment, so only its provider can do the same.
    pub(super) fn forget(&self, qp: QpToken) {
        if let Some(consumer) = &mut self.state.lock().consumer {
            consumer.retain(|slot| {
                slot.load::<KernelPart>(size_of::<Cqe>())
                    .is_some_and(|part| part.qp != qp)
            });
        }
    }

    fn notify(&self) {
        let mut state = self.state.lock();
        let notifications = core::mem::take(&mut state.notifications);
        let overflowed = core::mem::take(&mut state.overflow_due);
        drop(state);
        for _ in 0..notifications {
            self.handle.completed();
        }
        if overflowed {
            self.handle.overflowed();
        }
    }
}

fn sync_flag(sync_wanted: bool) -> u32 {
    if sync_wanted {
        c::RXE_RS_WC_TM_SYNC_REQ
    } else {
        0
    }
}

fn data_flag(finished: bool, received: &Received) -> u32 {
    if finished && received.status == Status::Success {
        c::RXE_RS_WC_TM_DATA_VALID
    } else {
        0
    }
}

impl KernelPart {
    fn new(origin: Origin, arrival: Option<Arrival>, flags: &mut u32) -> Self {
        let mut part = Self {
            qp: origin.token,
            ..Self::default()
        };
        if let Some(Arrival { ipv4, vlan }) = arrival {
            *flags |= c::IB_WC_WITH_NETWORK_HDR_TYPE | vlan.map_or(0, |_| c::IB_WC_WITH_VLAN);
            part.vlan = vlan.unwrap_or(0);
            part.network_type = if ipv4 {
                c::RDMA_NETWORK_IPV4
            } else {
                c::RDMA_NETWORK_IPV6
            } as u16;
        }
        part
    }
}

pub(crate) struct Cq {
    pub(super) queue: Owner<CompletionQueue>,
    mapping: Pin<KBox<Mutex<Option<Mapping>>>>,
    _share: Share,
}

/// Makes a ring for at least `entries`, and tells the process behind `udata` where it is.
fn new_ring(
    entries: &mut u32,
    timed: bool,
    udata: Option<Udata<'_>>,
) -> Result<(Ring, Option<Mapping>)> {
    if !(1..=MAX_CQE).contains(entries)
        || udata
            .as_ref()
            .is_some_and(|udata| !udata.expects::<MapInfo>())
    {
        return Err(refuse(
            EINVAL,
            "the CQ's size is zero or above max_cqe, or the response has no room",
        ));
    }
    let options = RingOptions::requested(udata.as_ref())?;
    let ring = Ring::new(
        *entries,
        if timed { TIMED_SLOT_SIZE } else { SLOT_SIZE },
        options,
    )?;
    let mapping = ring.export(udata.as_ref())?;
    if let Some(mut udata) = udata {
        udata.respond(MapInfo::new(mapping.as_ref())?)?;
    }
    *entries = ring.capacity();
    Ok((ring, mapping))
}

impl CqOps<Link> for Cq {
    fn create(
        link: &Link,
        entries: &mut u32,
        flags: u32,
        handle: Loan<CqHandle>,
        udata: Option<Udata<'_>>,
    ) -> Result<Self> {
        let (timed, is_kernel) = (flags != 0, udata.is_none());
        if timed && (is_kernel || flags != c::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION) {
            return Err(refuse(
                EOPNOTSUPP,
                "the only flag of a CQ is for timestamps, and for processes",
            ));
        }
        let share = link.cqs.take()?;
        let (ring, mapping) = new_ring(entries, timed, udata)?;
        let state = State {
            consumer: is_kernel.then(|| Consumer::new(ring.clone())),
            producer: Producer::new(ring),
            armed: Armed::No,
            notifications: 0,
            overflowed: false,
            overflow_due: false,
        };
        let cq = Self {
            mapping: KBox::pin_init(new_mutex!(mapping), GFP_KERNEL_ACCOUNT)?,
            queue: Owner::new(pin_init!(CompletionQueue {
                state <- new_spinlock_irq!(state),
                notifier <- Tasklet::new(CompletionQueue::notify),
                handle,
                polled_late: Atomic::new(false),
                timed,
            }))?,
            _share: share,
        };
        cq.queue.notifier.start(cq.queue.lend());
        Ok(cq)
    }

    fn resize(&self, entries: &mut u32, udata: Udata<'_>) -> Result {
        let mut mapping = self.mapping.lock();
        let (ring, new_mapping) = new_ring(entries, self.queue.timed, Some(udata))?;
        Migration::run(ring, |migration| {
            self.queue.state.lock().producer.move_to(migration)
        })?;
        *mapping = new_mapping;
        Ok(())
    }

    fn poll(&self, max: usize, mut take: impl FnMut(&WorkCompletion)) {
        let mut state = self.queue.state.lock();
        let Some(consumer) = &mut state.consumer else {
            return;
        };
        let entries = core::iter::from_fn(|| {
            let slot = consumer.read()?;
            let entry = slot
                .load::<Cqe>(0)
                .zip(slot.load::<KernelPart>(size_of::<Cqe>()));
            consumer.release();
            entry
        });
        for (cqe, part) in entries.take(max) {
            take(&WorkCompletion {
                wr_id: cqe.wr_id,
                status: cqe.status,
                opcode: cqe.opcode,
                flags: cqe.flags,
                byte_len: cqe.byte_len,
                imm_or_rkey: cqe.imm_or_rkey,
                qp: part.qp,
                source_qp: cqe.source_qp,
                vlan: part.vlan,
                network_type: part.network_type as u8,
            });
        }
    }

    fn arm(&self, solicited_only: bool) -> bool {
        let mut state = self.queue.state.lock();
        state.armed = state.armed.max(if solicited_only {
            Armed::ForSolicited
        } else {
            Armed::ForAny
        });
        state.producer.len() > 0
    }

    fn silence(&self) {
        self.queue.notifier.stop();
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.silence();
    }
}
