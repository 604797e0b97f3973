// SPDX-License-Identifier: GPL-2.0

//! Sends the responder's packets in PSN order (C9-27): pending replies, then one ACK or NAK.
//!
//! It also decides when a page fault has lasted long enough to be reported by an RNR NAK.

use core::ops::DerefMut;

use super::super::counter::Counter;
use super::super::header::{Header, Syndrome};
use super::super::number::Psn;
use super::super::opcode::{ImmOrInv, Opcode, Operation, Position};
use super::super::qp::{Next, State};
use super::super::time::{ack_timeout, rnr_code, rnr_delay, Nanos};
use super::super::work::Status;
use super::{FatalNak, ReceiveHost, Reply, Responder};

/// The longest time for which a page fault leaves the requester without an answer.
const MAX_FAULT_SILENCE: Nanos = 250_000_000;
/// The same for a queue pair that has no ACK timeout from which to guess the requester's.
const DEFAULT_FAULT_SILENCE: Nanos = 30_000_000;

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// Sends up to `budget` packets of the replies that are due.
    ///
    /// Calling this after each request keeps a READ ahead of the WRITE that follows it. A
    /// duplicate waits for the end of its burst, so that copies which piled up get one answer.
    pub(crate) fn reply(&mut self, budget: &mut u32, host: &mut impl ReceiveHost) {
        if !self.repeating {
            self.send_replies(budget, host);
        }
    }

    /// Like [`Self::reply`], but after a duplicate too.
    pub(crate) fn send_replies(&mut self, budget: &mut u32, host: &mut impl ReceiveHost) {
        while self.replies.any_due() && host.state().receives() && !host.is_stalled() {
            let Some(left) = budget.checked_sub(1) else {
                self.reply_nak = None;
                return;
            };
            let result = self.replies.send_next(&self.attributes, host);
            self.reply_nak = self.fault_nak(host);
            if self.reply_nak.is_some() {
                return;
            }
            (*budget, self.reply_nak_sent) = (left, false);
            let Err(failure) = result else {
                continue;
            };
            // The network may repeat a READ long after its memory was given up. The requester
            // ignores that NAK, so it must not end the queue pair.
            if failure.answered_before {
                self.acknowledge(failure.psn, Syndrome::AccessError, host);
            } else {
                let (syndrome, status) = (Syndrome::AccessError, Status::RemoteAccess);
                self.fatal_nak = Some(FatalNak {
                    psn: failure.psn,
                    syndrome,
                    status,
                });
            }
        }
    }

    /// Ends a burst: sends the replies that `budget` allows and then the acknowledgement.
    pub(crate) fn poll(&mut self, mut budget: u32, host: &mut impl ReceiveHost) -> Next {
        if self.replies.any_due() {
            self.send_replies(&mut budget, host);
        }
        if host.state().receives() {
            if self.replies.any_due() {
                return self.postpone_replies(host);
            }
            if let Some(fatal_nak) = self.fatal_nak.take() {
                self.acknowledge(fatal_nak.psn, fatal_nak.syndrome, host);
                self.fail(fatal_nak.status, host);
            } else if let Some(syndrome) = self.ack.take() {
                self.unacknowledged = false;
                let positive = syndrome == Syndrome::Ack;
                let psn = if positive {
                    self.expected.previous()
                } else {
                    self.expected
                };
                self.acknowledge(psn, syndrome, host);
            }
        }
        match host.state() {
            State::Error => self.flush(host),
            _ => Next::Idle,
        }
    }

    /// Ends a burst that leaves replies due. If they wait for a page, its arrival brings a poll.
    fn postpone_replies(&mut self, host: &mut impl ReceiveHost) -> Next {
        let Some((nak, psn)) = self.reply_nak.zip(self.replies.next_psn()) else {
            return if host.is_stalled() {
                Next::Idle
            } else {
                Next::Soon
            };
        };
        if !core::mem::replace(&mut self.reply_nak_sent, true) {
            host.count(Counter::SentRnr);
            self.acknowledge(psn, nak, host);
        }
        Next::Idle
    }

    fn acknowledge(&self, psn: Psn, syndrome: Syndrome, host: &mut impl ReceiveHost) {
        let transport = self.attributes.transport;
        if let Some(opcode) =
            Opcode::find(transport, Operation::Ack, Position::Only, ImmOrInv::None)
        {
            let mut header = Header::new(opcode, self.attributes.peer, psn);
            (header.syndrome, header.msn) = (syndrome, self.msn);
            // Without a payload there is nothing to deny.
            let _ = host.transmit(&header);
        }
    }

    /// How long a page fault may take before the requester gets RNR NAKs.
    ///
    /// Silence spares its RNR retries, of which it may have none. So this is half the time after
    /// which it would give up, supposing that its timeout and retry count are the same as ours.
    pub(crate) fn fault_silence(&self) -> Nanos {
        let attempts = Nanos::from(self.attributes.retry_count).saturating_add(1);
        ack_timeout(self.attributes.timeout).map_or(DEFAULT_FAULT_SILENCE, |timeout| {
            (timeout.saturating_mul(attempts) / 2).min(MAX_FAULT_SILENCE)
        })
    }

    /// The RNR NAK for an access that has stalled for too long, which is then abandoned.
    ///
    /// Its timer grows with the age of the fault, so that a few RNR retries last for seconds.
    pub(super) fn fault_nak(&self, host: &mut impl ReceiveHost) -> Option<Syndrome> {
        if !host.is_stalled() {
            return None;
        }
        let age = host.abandon_stall(self.fault_silence())?;
        let least = rnr_delay(self.attributes.min_rnr_timer);
        Some(Syndrome::RnrNak(rnr_code(age.max(least))))
    }
}
