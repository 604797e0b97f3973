// SPDX-License-Identifier: GPL-2.0

//! The completer: turns responses and timeouts into completions and retransmissions (9.7.6).
//!
//! It retransmits by rewinding the window, from where the requester sends again.

use core::ops::DerefMut;

use super::super::counter::Counter;
use super::super::header::{Header, Syndrome};
use super::super::opcode::Operation;
use super::super::time::{rnr_delay, Nanos};
use super::super::work::{Status, Verb};
use super::recovery::Expiry;
use super::{ReadSink, SendHost, Sender, Slot};

impl<S: Default + DerefMut<Target = [Slot]>> Sender<S> {
    /// Takes a response packet. The caller polls after the last of a burst.
    pub(crate) fn handle<P>(
        &mut self,
        now: Nanos,
        header: &Header,
        payload: &mut P,
        host: &mut impl ReadSink<P>,
    ) {
        if header.opcode.transport != self.attributes.transport {
            return host.count(Counter::DropBadOpcode);
        }
        if !host.state().sends() {
            return host.count(Counter::DropQpState);
        }
        let is_ack = header.opcode.operation == Operation::Ack;
        // A response with a reserved syndrome is dropped (C9-135).
        if header.syndrome == Syndrome::Reserved || (!is_ack && header.syndrome != Syndrome::Ack) {
            return host.count(Counter::DropMalformed);
        }
        // So are ghost and duplicate responses (C9-136, C9-138).
        let Some(packet) = self.window.locate(header.psn) else {
            return host.count(Counter::DropStaleResponse);
        };

        // Every response acknowledges the packets before its PSN, and an ACK also the packet with
        // that PSN (9.7.5.1.2).
        let positive = is_ack && header.syndrome == Syndrome::Ack;
        let upto = packet.wrapping_add(positive.into());
        self.acknowledge(now, upto, host);
        if !host.state().sends() {
            return;
        }
        let in_sequence = self.window.acked == upto;
        let concerns_oldest = self.window.oldest().is_some_and(|slot| packet < slot.end);
        match header.syndrome {
            Syndrome::InvalidRequest if concerns_oldest => {
                self.fail(Status::RemoteInvalidRequest, host)
            }
            Syndrome::AccessError if concerns_oldest => self.fail(Status::RemoteAccess, host),
            Syndrome::OperationError if concerns_oldest => self.fail(Status::RemoteOperation, host),
            Syndrome::RnrNak(timer) if in_sequence => self.wait_for_receiver(now, timer, host),
            Syndrome::SequenceError => {
                host.count(Counter::ReceivedSequenceError);
                self.recover(host);
            }
            // The response is to a packet beyond the requested part of a long READ, so it does not
            // show a loss within that part.
            _ if !in_sequence
                && packet >= self.window.next
                && self.window.is_within_long_read() => {}
            // Between two parts of a long READ the responder answers later requests. That need not
            // mean a loss, so retransmit without using up a retry.
            _ if !in_sequence && self.window.acked < self.window.sent_at_split => {
                if self.recovery.loss() {
                    self.go_back(host);
                }
            }
            // The missing reply seems to be lost again. This uses no retry either, because the
            // network may just have duplicated or delayed a packet.
            _ if !in_sequence && !is_ack && self.recovery.reply_lost_again(packet) => {
                self.go_back(host)
            }
            // An implied NAK: the response is beyond a request whose reply is missing (9.7.5.1.2).
            _ if !in_sequence => self.recover(host),
            _ if is_ack => {}
            _ => match self.take_reply(header, payload, host) {
                Ok(()) => self.advance_acked(now, packet.wrapping_add(1), host),
                Err(_) if host.is_stalled() => {}
                Err(status) => self.fail(status, host),
            },
        }
    }

    /// Acknowledges packets before `upto`, but none of a request that needs a reply.
    fn acknowledge(&mut self, now: Nanos, upto: u64, host: &mut impl SendHost) {
        while self.window.acked < upto && host.state().sends() {
            match self.window.oldest() {
                Some(slot) if !slot.request.needs_reply() => {
                    self.advance_acked(now, upto.min(slot.end), host);
                }
                _ => break,
            }
        }
    }

    fn advance_acked(&mut self, now: Nanos, upto: u64, host: &mut impl SendHost) {
        let packets = upto.wrapping_sub(self.window.acked);
        self.recovery
            .progress(now, packets, upto, self.window.sent.wrapping_sub(upto));
        self.window.acknowledge(upto);
        self.retire_finished(host);
    }

    /// Completes requests in order, as far as their outcome is known.
    pub(super) fn retire_finished(&mut self, host: &mut impl SendHost) {
        while let Some(slot) = self.window.oldest() {
            let acknowledged = slot.first < slot.end && slot.end <= self.window.acked;
            match slot.outcome.or(acknowledged.then_some(Status::Success)) {
                None => break,
                Some(Status::Success) => {
                    host.retire(&slot.request, Status::Success);
                    self.window.pop();
                }
                Some(status) => return self.fail(status, host),
            }
        }
    }

    /// Stores the reply that the oldest request expects next.
    fn take_reply<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl ReadSink<P>,
    ) -> Result<(), Status> {
        let slot = self.window.oldest().ok_or(Status::BadResponse)?;
        let index = self.window.oldest_index();
        // A retried READ restarts with a FIRST packet anywhere, so only LAST can be checked. Each
        // part of a long READ has a LAST of its own.
        let ends = self.window.acked.wrapping_add(1) == slot.end;
        if header.opcode.position.ends() != ends && (ends || !slot.is_long_read()) {
            return Err(Status::BadResponse);
        }
        let response = header.opcode.operation;
        match slot.request.verb {
            Verb::Remote(request) if request.reply() != Some(response) => Err(Status::BadResponse),
            Verb::Remote(Operation::Read) => {
                let mtu = self.attributes.mtu.bytes();
                let offset = (self.window.acked.wrapping_sub(slot.first) as u32).wrapping_mul(mtu);
                if header.payload_len != slot.request.reth.skip(offset).len.min(mtu) {
                    return Err(Status::BadResponse);
                }
                host.scatter(index, offset, payload)
            }
            Verb::Remote(_) if response == Operation::AtomicAck => {
                host.store(index, header.operand)
            }
            Verb::Remote(_) if header.payload_len == 0 => Ok(()),
            _ => Err(Status::BadResponse),
        }
    }

    /// Handles an RNR NAK: retransmits, but not before its timer has run out (C9-130).
    fn wait_for_receiver(&mut self, now: Nanos, timer: u8, host: &mut impl SendHost) {
        host.count(Counter::ReceivedRnr);
        let resume_at = now.saturating_add(rnr_delay(timer));
        if self.recovery.pause(resume_at, &self.attributes) {
            self.window.rewind();
        } else {
            host.count(Counter::RnrRetryExceeded);
            self.fail(Status::RnrRetryExceeded, host);
        }
    }

    /// Handles a sequence NAK or an implied one, which uses up a retry (C9-137).
    fn recover(&mut self, host: &mut impl SendHost) {
        if self.recovery.loss() {
            self.retry(host);
        }
    }

    fn go_back(&mut self, host: &mut impl SendHost) {
        host.count(Counter::Retry);
        self.window.rewind();
    }

    fn retry(&mut self, host: &mut impl SendHost) {
        if self.recovery.spend_retry(&self.attributes) {
            self.go_back(host);
        } else {
            host.count(Counter::RetryExceeded);
            self.fail(Status::RetryExceeded, host);
        }
    }

    pub(super) fn handle_timers(&mut self, now: Nanos, host: &mut impl SendHost) {
        match self.recovery.expire(now) {
            // A NIC starts its timer when a packet leaves, and ours may not have left yet. But the
            // waiting packets could also be responses, and the request lost, so send it again.
            Some(Expiry::Timeout) if host.is_backed_up() && self.recovery.excuse_timeout() => {
                match self.attributes.retry_count {
                    0 => self.recovery.abandon_probe(),
                    _ => self.go_back(host),
                }
            }
            Some(Expiry::Timeout) => self.retry(host),
            Some(Expiry::Probe) => {
                host.count(Counter::Probe);
                self.window.rewind();
            }
            None => {}
        }
    }
}
