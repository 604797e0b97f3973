// SPDX-License-Identifier: GPL-2.0

//! The PSN check of a connected QP (9.7.4.1.2): is a request new, a duplicate or out of sequence?
//!
//! A new request goes on to [`super::execute`]. This file then chooses the ACK or NAK, which
//! [`super::respond`] sends at the end of the burst.

use core::ops::DerefMut;

use super::super::counter::Counter;
use super::super::header::{Header, Syndrome};
use super::super::opcode::ImmOrInv;
use super::super::work::Status;
use super::execute::Refusal;
use super::{FatalNak, PayloadSink, Reply, Responder};

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    pub(super) fn handle_reliable<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) {
        let needs_reply = header.opcode.operation.needs_reply();
        self.repeating = header.psn.is_behind(self.expected);
        if self.repeating {
            host.count(Counter::DuplicateRequest);
            self.reply_nak_sent = false;
            if needs_reply {
                self.losses.note_loss();
                self.replies.repeat(header, self.attributes.mtu);
            } else {
                self.ack.get_or_insert(Syndrome::Ack);
            }
            return;
        }
        if self.reply_nak.is_some() {
            // It must not overtake the READ, and the RNR NAK makes the requester send it again.
            return;
        }
        if header.psn != self.expected {
            host.count(Counter::OutOfSequenceRequest);
            self.losses.note_loss();
            if !core::mem::replace(&mut self.nak_sent, true) {
                self.ack = Some(Syndrome::SequenceError);
            }
            return;
        }
        match self.execute(header, payload, host) {
            Ok(()) => {
                (self.nak_sent, self.unacknowledged) = (false, !needs_reply);
                self.losses.note_progress(self.expected.since(header.psn));
                // A reply acknowledges all before it, and a waiting NAK is out of date.
                let wanted = !needs_reply && (header.ack_request || self.ack.is_some());
                self.ack = wanted.then_some(Syndrome::Ack);
            }
            Err(_) if host.is_stalled() => {
                if let Some(nak) = self.fault_nak(host) {
                    host.count(Counter::SentRnr);
                    (self.nak_sent, self.ack) = (true, Some(nak));
                } else if self.unacknowledged {
                    // A series of short faults must not add up to one long silence.
                    self.ack.get_or_insert(Syndrome::Ack);
                }
            }
            Err(Refusal::RnrNak) => {
                host.count(Counter::SentRnr);
                self.nak_sent = true;
                self.ack = Some(Syndrome::RnrNak(self.attributes.min_rnr_timer));
            }
            Err(Refusal::Fatal(syndrome, mut status)) => {
                let wants_receive = header.opcode.imm_or_inv == ImmOrInv::Immediate;
                if status == Status::RemoteAccess
                    && wants_receive
                    && self.claim_receive(host).is_some()
                {
                    status = Status::LocalAccess;
                }
                self.fatal_nak = Some(FatalNak {
                    psn: header.psn,
                    syndrome,
                    status,
                });
            }
        }
    }

    /// UC drops the rest of a message that it cannot take, and keeps the receive (9.8.2).
    pub(super) fn handle_unreliable<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) {
        let starts = header.opcode.position.starts();
        if header.psn != self.expected {
            host.count(Counter::OutOfSequenceRequest);
            self.message = None;
        }
        if starts {
            self.message = None;
            self.expected = header.psn;
        }
        let refusal = match self.execute(header, payload, host) {
            Err(refusal) if !host.is_stalled() => refusal,
            _ => return,
        };
        self.message = None;
        match refusal {
            Refusal::RnrNak => host.count(Counter::DropNoReceive),
            Refusal::Fatal(Syndrome::InvalidRequest | Syndrome::AccessError, _) => {
                host.count(Counter::DropRefused);
            }
            Refusal::Fatal(_, status) => self.fail(status, host),
        }
    }
}
