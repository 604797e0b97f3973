// SPDX-License-Identifier: GPL-2.0

//! A watched responder: injected NAKs, its receives, and the order in which it places a WRITE.

use core::ops::{ControlFlow, DerefMut};

use kernel::prelude::*;

use super::super::packets::Payload;
use super::super::receive::ReceiveRun;
use super::super::run::Run;
use super::super::{QpEngine, ReceiveHalf, ReceiveSource};
use super::Dice;
use crate::control::abi::{Action, Nak, Opcode, ReceiveDone, ReceiveTaken, Rule, Selector};
use crate::control::rule::Subject;
use crate::memory::{Domain, Keys};
use crate::os::rdma::Sge;
use crate::os::span::Span;
use crate::queue::cq::{CompletionQueue, Overflow};
use crate::queue::cqe::Completion;
use crate::roce::header::{Header, Reth, Syndrome};
use crate::roce::opcode::{ImmOrInv, Operation};
use crate::roce::qp::Access;
use crate::roce::receive::{Denied, Reply, Responder};
use crate::roce::time::Nanos;
use crate::roce::work::{Receive, Received, Status};

/// So many bytes at the start of a WRITE are placed late, if it has twice as many.
const LATE_BYTES: u32 = 8;
/// How long after the rest, for a QP's first WRITEs and for a quarter of the others.
const FIRST_LATENESS: Nanos = 10_000_000;
const LATENESS: Nanos = 300_000;

/// The start of a WRITE, which strict mode places last. Within a message, no order is promised.
#[derive(Clone, Copy)]
pub(in super::super) struct LateBytes {
    to: Reth,
    pd: Option<Domain>,
    bytes: [u8; LATE_BYTES as usize],
    lateness: Nanos,
    due: Nanos,
}

impl LateBytes {
    /// It fails only if the region has just been deregistered, and then nobody may look.
    fn place(&self, keys: &Keys<'_>) {
        let (mut keys, mut from) = (keys.fresh(), Span::from(self.bytes.as_slice()));
        keys.pd = self.pd;
        let _ = keys.visit(self.to, LATE_BYTES, Access::REMOTE_WRITE, |piece| {
            from = from.skip(piece.writable()?.copy_from(from));
            Some(())
        });
    }
}

impl ReceiveHalf {
    pub(super) fn log_polled(&self, qp: &QpEngine) {
        if let Some(cq) = self.source.cq().filter(|_| qp.watch.is_some()) {
            qp.log_polled(cq);
        }
    }
}

impl ReceiveRun<'_> {
    /// Decides whether the responder takes a request now, or breaks if that must wait.
    #[cold]
    pub(in super::super) fn screen_request<S: DerefMut<Target = [Reply]>>(
        &mut self,
        responder: &mut Responder<S>,
        header: &Header,
    ) -> ControlFlow<(), bool> {
        let (qp, opcode) = (self.run.qp, header.opcode);
        let is_write = opcode.operation == Operation::Write;
        let has_imm = opcode.imm_or_inv != ImmOrInv::None;
        if let Some(mut late) = qp.watch.as_ref().map(|watch| watch.late.lock()) {
            let continues = is_write && !opcode.position.starts() && responder.awaits(header);
            match &mut *late {
                Some(late) if continues && !has_imm => {
                    late.due = self.run.now.saturating_add(late.lateness)
                }
                Some(late) if !continues && self.run.now < late.due => {
                    self.has_waited = true;
                    return ControlFlow::Break(());
                }
                _ => late.take().iter().for_each(|late| late.place(&self.keys)),
            }
        }
        self.starts_write = is_write && opcode.position.starts() && !has_imm;
        if opcode.operation.is_response() || !responder.is_next(header, self) {
            return ControlFlow::Continue(true);
        }
        let subject = Subject {
            psn: Some(header.psn.get().into()),
            ..qp.subject(opcode.operation.into())
        };
        let fired = qp.first_fired(Action::Nak, &subject, |_| true);
        let nak = fired.and_then(Nak::from_code).map(|nak| match nak {
            Nak::Rnr => Syndrome::RnrNak(responder.attributes.min_rnr_timer),
            Nak::Sequence => Syndrome::SequenceError,
            Nak::InvalidRequest => Syndrome::InvalidRequest,
            Nak::RemoteAccess => Syndrome::AccessError,
            Nak::RemoteOperation => Syndrome::OperationError,
        });
        nak.inspect(|&nak| responder.refuse(nak, self));
        ControlFlow::Continue(nak.is_none())
    }

    /// In strict mode, may take the first bytes out of the first packet of a WRITE to `reth`.
    /// Returns where the rest goes.
    #[cold]
    pub(in super::super) fn hold_back(
        &mut self,
        reth: Reth,
        payload: &mut Payload<'_>,
    ) -> Result<Reth, Denied> {
        let watch = self.run.qp.watch.as_ref();
        // Pages that are not pinned could be gone by then.
        let watch =
            watch.filter(|_| payload.len >= 2 * LATE_BYTES && self.keys.is_pinned(reth.rkey));
        let lateness = match watch.and_then(|watch| watch.throw(Dice::Placement)) {
            Some((_, ..4)) => FIRST_LATENESS,
            Some((random, _)) if random % 4 == 0 => LATENESS,
            _ => return Ok(reth),
        };
        self.keys
            .visit(reth, 0, Access::REMOTE_WRITE, |_| Some(()))?;
        let mut late = LateBytes {
            to: reth,
            pd: self.keys.pd,
            bytes: Default::default(),
            lateness,
            due: self.run.now.saturating_add(lateness),
        };
        payload
            .read(late.bytes.as_mut_slice().into())
            .ok_or(Denied)?;
        payload.len = payload.len.saturating_sub(LATE_BYTES);
        watch.inspect(|watch| *watch.late.lock() = Some(late));
        Ok(reth.skip(LATE_BYTES))
    }

    /// Places the late bytes if they are due, and otherwise says when they are.
    #[cold]
    pub(in super::super) fn place_late_bytes(&self) -> Option<Nanos> {
        let mut late = self.run.qp.watch.as_ref()?.late.lock();
        let due = late.take_if(|late| late.due <= self.run.now);
        due.inspect(|late| late.place(&self.keys));
        late.map(|late| late.due)
    }

    /// Logs that a message has taken `receive`, which a rule may then fail.
    #[cold]
    pub(in super::super) fn note_taken(&self, receive: &mut Receive) {
        let (qp, wr_id) = (self.run.qp, receive.wr_id);
        if qp.watch.is_some() {
            let (srq, queued) = match (&*self.source, self.srq()) {
                (ReceiveSource::Own { queue, .. }, _) => (0, queue.len()),
                (_, srq) => srq.map_or((0, 0), |srq| (srq.serial, srq.len())),
            };
            self.cq().inspect(|cq| _ = qp.log_polled(cq));
            let sges: &[Sge] = self.buffers.list().sges;
            let taken = |qp| ReceiveTaken {
                qp,
                srq,
                wr_id,
                queued: queued.into(),
            };
            qp.log(taken, sges.as_bytes());
        }
        if self.run.state.receives() && receive.defect.is_none() {
            // Few statuses fit a receive, so a rule must ask for one.
            let applies = |rule: &Rule| rule.selects_by(Selector::Opcode) && qp.may_break(rule);
            let subject = qp.request_subject(Opcode::Receive, wr_id);
            let fired = qp.first_fired(Action::Status, &subject, applies);
            receive.defect = fired.and_then(Status::error);
        }
    }
}

impl Run<'_> {
    /// Adds `completion` in place of [`CompletionQueue::complete_receive`].
    #[cold]
    pub(in super::super) fn complete_watched_receive(
        &self,
        cq: &CompletionQueue,
        received: &Received,
        completion: Completion,
    ) -> Result<(), Overflow> {
        let announce = |entry| {
            let done = |qp| ReceiveDone {
                qp,
                cq: cq.serial,
                wr_id: received.wr_id,
                status: received.status as u64,
                len: received.len.into(),
                written: (received.operation == Operation::Send).into(),
                entry,
            };
            self.qp.log(done, &[]);
        };
        let subject = self.qp.request_subject(Opcode::Receive, received.wr_id);
        let cq = (cq, Dice::ReceiveCompletion);
        self.qp.push_watched(cq, &subject, completion, announce)
    }
}
