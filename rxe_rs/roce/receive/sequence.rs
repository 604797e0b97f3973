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
use super::execute::RequestError;
use super::{FatalNak, PayloadSink, Reply, Responder};

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// RC and XRC. Only a request with the expected PSN is executed (C9-74).
    pub(super) fn handle_reliable<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) {
        let needs_reply = header.opcode.operation.needs_reply();
        self.duplicate = header.psn.is_behind(self.epsn);
        if self.duplicate {
            host.count(Counter::DuplicateRequest);
            self.reply_nak_sent = false;
            if needs_reply {
                self.losses.note_loss();
                self.replies.repeat(header, self.attributes.mtu);
            } else {
                // A duplicate SEND or WRITE is only acknowledged (C9-105).
                self.ack.get_or_insert(Syndrome::Ack);
            }
            return;
        }
        if self.reply_nak.is_some() {
            // A READ waits for a page, and this request must not overtake it. The RNR NAK for the
            // READ makes the requester send both again.
            return;
        }
        if header.psn != self.epsn {
            host.count(Counter::OutOfSequenceRequest);
            self.losses.note_loss();
            // Only the first packet after a gap gets a NAK (C9-79, C9-122).
            if !core::mem::replace(&mut self.nak_sent, true) {
                self.ack = Some(Syndrome::SequenceError);
            }
            return;
        }
        match self.execute(header, payload, host) {
            Ok(()) => {
                (self.nak_sent, self.unacknowledged) = (false, !needs_reply);
                self.losses.note_progress(self.epsn.since(header.psn));
                // Honour AckReq (C9-116). A reply acknowledges everything before it, so it replaces
                // the ACK. A NAK that has not left yet is out of date, and becomes an ACK.
                let wanted = !needs_reply && (header.ack_request || self.ack.is_some());
                self.ack = wanted.then_some(Syndrome::Ack);
            }
            Err(_) if host.is_stalled() => {
                if let Some(nak) = self.fault_nak(host) {
                    host.count(Counter::SentRnr);
                    (self.nak_sent, self.ack) = (true, Some(nak));
                } else if self.unacknowledged {
                    // Acknowledge what has been executed, or a series of short page faults could
                    // add up to an ACK timeout.
                    self.ack.get_or_insert(Syndrome::Ack);
                }
            }
            Err(RequestError::RnrNak) => {
                host.count(Counter::SentRnr);
                self.nak_sent = true;
                self.ack = Some(Syndrome::RnrNak(self.attributes.min_rnr_timer));
            }
            Err(RequestError::Fatal(syndrome, mut status)) => {
                // An rkey violation is reported on a receive WQE if the packet would have consumed
                // one, and otherwise by an event (C9-222.1).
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

    /// UC. After a gap or a bad request, the rest of the message is dropped, and the next message
    /// reuses the current receive (9.8.2).
    pub(super) fn handle_unreliable<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) {
        let starts = header.opcode.position.starts();
        if header.psn != self.epsn {
            host.count(Counter::OutOfSequenceRequest);
            self.message = None;
        }
        if starts {
            self.message = None;
            self.epsn = header.psn;
        }
        let error = match self.execute(header, payload, host) {
            Err(error) if !host.is_stalled() => error,
            _ => return,
        };
        self.message = None;
        match error {
            RequestError::RnrNak => host.count(Counter::DropNoReceive),
            RequestError::Fatal(Syndrome::InvalidRequest | Syndrome::AccessError, _) => {
                host.count(Counter::DropRefused);
            }
            RequestError::Fatal(_, status) => self.fail(status, host),
        }
    }
}
