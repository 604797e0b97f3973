// SPDX-License-Identifier: GPL-2.0

//! A watched send request: at its doorbell, when the requester fetches it, and when it ends.

use kernel::prelude::*;

use super::super::run::Run;
use super::super::{QpEngine, SendHalf};
use super::{Dice, Watch};
use crate::control::abi::{
    Action, BufferChanged, Feature, Mode, Opcode, SendDone, SendOverflow, SendPosted,
};
use crate::memory::{visit_list, Keys};
use crate::os::now;
use crate::os::rdma::{Sge, SgeList};
use crate::os::refusal::refuse;
use crate::queue::cq::{CompletionQueue, Overflow};
use crate::queue::cqe::Completion;
use crate::queue::limits::MAX_SGE;
use crate::queue::send_queue::{Buffers, SendQueue};
use crate::roce::opcode::ImmOrInv;
use crate::roce::qp::{Access, Next};
use crate::roce::time::Nanos;
use crate::roce::work::{LocalVerb, Request, Status, Verb};
use crate::session::{Gate, Posted, Session};

/// A checksum covers at most this much at each end of a payload.
const CHECKED_BYTES: u32 = 128 << 10;
/// A QP that waits for the reader of its log looks again this often.
const LOG_PERIOD: Nanos = 1_000_000;
/// One run passes over at most this many refused WQEs.
const REFUSED_BUDGET: usize = 256;

fn opcode_of(request: &Request) -> Opcode {
    match request.verb {
        Verb::Remote(operation) => operation.into(),
        Verb::Local(LocalVerb::Bind) => Opcode::Bind,
        Verb::Local(LocalVerb::Invalidate) => Opcode::Invalidate,
        Verb::Local(LocalVerb::Register) => Opcode::Register,
    }
}

/// How long strict mode lets a QP's `count`th request wait. The first few wait so long that a
/// program which touches their buffers does so in time, even on a busy machine.
fn start_delay((random, count): (u64, u64)) -> Nanos {
    let (least, spread) = match (count, random % 64) {
        (..4, _) => (30_000_000, 10_000_000),
        (_, 0) => (2_000_000, 3_000_000),
        _ => (200_000, 1_000_000),
    };
    (random >> 8)
        .checked_rem(spread)
        .unwrap_or(0)
        .wrapping_add(least)
}

/// The CRC of a request's payload, if it has one and all its pages are present.
fn checksum(keys: &Keys<'_>, request: &Request, list: SgeList<'_>) -> Option<u32> {
    matches!(request.verb, Verb::Remote(operation) if operation.has_payload()).then_some(())?;
    let (len, mut keys, mut crc) = (request.reth.len, keys.fresh(), 0);
    let head = len.min(CHECKED_BYTES);
    let tail = len.saturating_sub(head).min(CHECKED_BYTES);
    for range in [(0, head), (len.saturating_sub(tail), tail)] {
        let visited = visit_list(&mut keys, list, range, Access::LOCAL_READ, |piece| {
            crc = piece.read_only().crc32(crc);
            Some(())
        });
        visited.ok()?;
    }
    Some(crc)
}

/// The optional feature that a request needs.
fn feature_of(request: &Request) -> Option<Feature> {
    match opcode_of(request) {
        Opcode::CompareSwap | Opcode::FetchAdd => Some(Feature::Atomics),
        Opcode::Flush => Some(Feature::Flush),
        Opcode::AtomicWrite => Some(Feature::AtomicWrite),
        _ => None,
    }
}

/// The status of a request that is too large for the session's profile.
fn beyond_profile(session: &Session, request: &Request, sges: usize) -> Option<Status> {
    match opcode_of(request) {
        Opcode::Read if sges as u64 > session.settings.max_sge_rd => Some(Status::LocalOperation),
        // Its length is that of a range, not of a message.
        Opcode::Flush => None,
        _ => (u64::from(request.reth.len) > session.settings.max_msg_sz)
            .then_some(Status::LocalLength),
    }
}

impl QpEngine {
    /// Announces the WQEs that a process has posted since its last doorbell, unless `permit`, a
    /// full queue or the profile refuses them all. Calls must not overlap, nor with a reset. Sleeps.
    pub(crate) fn admit_sends(&self, permit: impl FnOnce() -> Result) -> Result {
        let Some(watch) = self.watch.as_deref() else {
            return Ok(());
        };
        let counted = self.inspect(|state, halves| {
            let half = halves.send.as_ref().filter(|_| state.accepts_sends())?;
            halves.receive.iter().for_each(|it| it.log_polled(self));
            Some(self.count_new(half, &mut watch.gate.lock(), permit))
        });
        let (count, verdict) = counted.unwrap_or((0, Ok(())));
        let verdict = verdict.and_then(|()| self.check_features(watch, count));
        for _ in 0..count {
            self.inspect(|_, halves| self.admit_one(watch, halves.send.as_ref()?, verdict.is_ok()));
            kernel::task::might_sleep();
        }
        if verdict.is_err() {
            self.schedule_send();
        }
        verdict
    }

    /// A NIC's provider fails the post of a request that the NIC cannot make.
    fn check_features(&self, watch: &Watch, count: u32) -> Result {
        for index in (0..count).take_while(|_| watch.session.settings.lacks != 0) {
            let feature = self.inspect(|_, halves| {
                let mut storage = [Sge::default(); MAX_SGE as usize];
                let skipped = watch.gate.lock().waiting().saturating_add(index);
                feature_of(&halves.send.as_ref()?.queue.peek(skipped, &mut storage)?.0)
            });
            if feature.is_some_and(|feature| watch.session.lacks(feature)) {
                return Err(refuse(EINVAL, "the profile lacks this kind of request"));
            }
            kernel::task::might_sleep();
        }
        Ok(())
    }

    fn count_new(
        &self,
        half: &SendHalf,
        gate: &mut Gate,
        permit: impl FnOnce() -> Result,
    ) -> (u32, Result) {
        let count = half.queue.ring.len().saturating_sub(gate.waiting());
        gate.note_polled(self.log_polled(&half.cq));
        let is_strict = self.session().is_some_and(|it| it.has(Mode::Strict));
        // A doorbell without a new WQE may be for receives, or repeat another thread's.
        let verdict = if count > 0 { permit() } else { Ok(()) };
        if count == 0 || verdict.is_err() || !is_strict {
            return (count, verdict);
        }
        let is_full = !gate.has_room_for(count);
        // A program may try again in a loop, which must not fill the log.
        if !core::mem::replace(&mut gate.overflowed, is_full) && is_full {
            let mut storage = [Sge::default(); MAX_SGE as usize];
            let last = gate.waiting().saturating_add(count).saturating_sub(1);
            let peeked = half.queue.peek(last, &mut storage);
            let overflow = |qp| SendOverflow {
                qp,
                wr_id: peeked.map_or(0, |(request, _)| request.wr_id),
                taken: gate.taken(),
                unsignaled: gate.unsignaled(),
            };
            self.log(overflow, &[]);
        }
        match is_full {
            true => (count, Err(refuse(ENOMEM, "the send queue is full"))),
            false => (count, Ok(())),
        }
    }

    fn admit_one(&self, watch: &Watch, half: &SendHalf, is_accepted: bool) -> Option<()> {
        let mut gate = watch.gate.lock();
        if !is_accepted {
            return gate.post(Posted::Refused, false);
        }
        let mut storage = [Sge::default(); MAX_SGE as usize];
        let (request, sges) = half.queue.peek(gate.waiting(), &mut storage)?;
        let posted = |qp| SendPosted {
            qp,
            wr_id: request.wr_id,
            opcode: opcode_of(&request) as u64,
            signaled: request.signaled.into(),
            fenced: request.fenced.into(),
            inline: sges.is_none().into(),
            has_imm: (request.imm_or_inv == ImmOrInv::Immediate).into(),
            len: request.reth.len.into(),
            remote_addr: request.reth.va,
            rkey: request.reth.rkey.0.into(),
        };
        self.log(posted, sges.unwrap_or_default().as_bytes());
        let delay = watch.throw(Dice::Start).map(start_delay);
        let keys = Keys::new(&self.device.regions, self.number, Some(half.pd), 0);
        let list = delay.and(sges).map(|sges| SgeList { wr_id: 0, sges });
        let accepted = Posted::Accepted {
            checksum: list.and_then(|list| checksum(&keys, &request, list)),
            due: delay.map_or(0, |delay| now().saturating_add(delay)),
        };
        gate.post(accepted, request.signaled)
    }

    /// When the next request that waits at the gate is due.
    pub(in super::super) fn next_start(&self, now: Nanos) -> Next {
        let Some(watch) = self.watch.as_deref() else {
            return Next::Idle;
        };
        let mut gate = watch.gate.lock();
        match (core::mem::take(&mut gate.has_waited), gate.next()) {
            (_, Some(Posted::Accepted { due, .. })) if due > now => Next::At(due),
            (true, _) => Next::At(now.saturating_add(LOG_PERIOD)),
            _ => Next::Idle,
        }
    }

    /// Ends a request in place of [`CompletionQueue::complete_send`].
    #[cold]
    pub(in super::super) fn complete_watched_send(
        &self,
        cq: &CompletionQueue,
        request: &Request,
        status: Status,
    ) -> Result<(), Overflow> {
        let mut number = 0;
        let mut announce = |entry| {
            number = entry;
            let done = |qp| SendDone {
                qp,
                wr_id: request.wr_id,
                status: status as u64,
                entry,
            };
            self.log(done, &[]);
        };
        let result = if request.signaled || status != Status::Success {
            let subject = self.request_subject(opcode_of(request), request.wr_id);
            let completion = Completion::of_send(self.number, request, status);
            self.push_watched((cq, Dice::SendCompletion), &subject, completion, announce)
        } else {
            announce(0);
            cq.complete_send(self.number, request, status)
        };
        self.watch
            .iter()
            .for_each(|it| it.gate.lock().retire(number));
        result
    }
}

impl Run<'_> {
    /// Fetches a request in place of [`SendQueue::fetch`].
    #[cold]
    pub(in super::super) fn fetch_watched(
        &mut self,
        (queue, cq): (&mut SendQueue, &CompletionQueue),
        keys: &Keys<'_>,
        slot: usize,
    ) -> Option<Request> {
        let qp = self.qp;
        let posted = match qp.watch.as_deref() {
            Some(watch) => self.pass_gate(watch, queue)?,
            None => Posted::default(),
        };
        let before = posted.checksum();
        let mut request = queue.fetch(slot, &qp.device.addresses)?;
        if !self.state.sends() || request.defect.is_some() {
            return Some(request);
        }
        let list = match queue.buffers(slot) {
            Some(Buffers::List(list)) => Some(list),
            _ => None,
        };
        let after = before.and(list).and_then(|it| checksum(keys, &request, it));
        if after.is_some() && after != before {
            let wr_id = request.wr_id;
            qp.log(|qp| BufferChanged { qp, wr_id }, &[]);
        }
        let subject = qp.request_subject(opcode_of(&request), request.wr_id);
        let injected = qp.first_fired(Action::Status, &subject, |rule| qp.may_break(rule));
        let sges = list.map_or(0, |list| list.sges.len());
        let refused = || beyond_profile(qp.session()?, &request, sges);
        request.defect = injected.and_then(Status::error).or_else(refused);
        self.inject_events(&subject, cq);
        if !self.state.sends() {
            request.defect = Some(Status::Flushed);
        }
        Some(request)
    }

    /// Takes the next WQE from the gate, if it may start.
    fn pass_gate(&self, watch: &Watch, queue: &mut SendQueue) -> Option<Posted> {
        let mut gate = watch.gate.lock();
        for _ in 0..REFUSED_BUDGET {
            let Some(posted) = gate.next() else {
                // An index that is out of range is announced by nothing, and must still fail.
                return queue.ring.is_corrupt().then(Posted::default);
            };
            if let Posted::Accepted { due, .. } = posted {
                // A flush does not wait.
                if self.state.sends() && (due > self.now || watch.session.log.is_congested()) {
                    gate.has_waited = true;
                    return None;
                }
                gate.fetch();
                return Some(posted);
            }
            gate.fetch();
            queue.ring.read()?;
            queue.ring.release();
        }
        self.qp.schedule_send();
        None
    }
}
