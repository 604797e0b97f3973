// SPDX-License-Identifier: GPL-2.0

//! The receiving half of a queue pair: the responder.
//!
//! This file decides which packets are in turn and what is answered; [`execute`] carries them out.

mod datagram;
mod execute;
mod replies;
mod tagged;

use core::ops::DerefMut;

use super::counter::Counter;
use super::header::{Header, Reth, Syndrome};
use super::loss::Losses;
use super::number::{Key, Psn, SrqNumber};
use super::opcode::{ImmOrInv, Opcode, Operation, Position, Transport};
use super::qp::{Access, Attributes, Event, Host, Next, State, FLUSH_BUDGET};
use super::tags::{Handle, TagList, TagSlot, Tagging, RENDEZVOUS_HEADER_LEN};
use super::time::{ack_timeout, rnr_code, rnr_delay, Nanos};
use super::work::{Receive, Received, Status};
use execute::{Message, Refusal};
use replies::Replies;
pub(crate) use replies::Reply;

/// The longest time for which a page fault leaves the requester without an answer.
const MAX_FAULT_SILENCE: Nanos = 250_000_000;
/// The same for a queue pair that has no ACK timeout from which to guess the requester's.
const DEFAULT_FAULT_SILENCE: Nanos = 30_000_000;

/// A key, a range or a right did not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Denied;

/// The receive queue, local memory and the wire, as the responder sees them.
pub(crate) trait ReceiveHost: Host {
    /// Where the data for an entry of a tag list goes.
    type TaggedBuffer: Copy;
    type TagSlots: DerefMut<Target = [TagSlot<Self::TaggedBuffer>]>;

    /// XRC only: makes `srq` the source of receives and the protection domain for what follows.
    fn select_srq(&mut self, srq: SrqNumber) -> Result<(), Denied>;

    /// Ends a stall whose page fault has taken `limit` or longer, and returns how long that is.
    ///
    /// The host then drops the packet that it would have kept. The fault goes on.
    fn abandon_stall(&mut self, _limit: Nanos) -> Option<Nanos> {
        None
    }

    /// Takes the next posted receive. Its buffers stay with the host until it is completed.
    fn take_receive(&mut self) -> Option<Receive>;

    fn complete(&mut self, received: &Received);

    /// Says that the queue pair will complete no more of a shared queue's receives.
    fn announce_flushed(&mut self) {
        self.raise(Event::LastWqeReached);
    }

    /// Calls `action` with the queue's tag list, if it has one, which nobody else uses meanwhile.
    fn with_tags<R>(
        &mut self,
        action: impl FnOnce(&mut Self, &mut TagList<Self::TagSlots>) -> R,
    ) -> Option<R>;

    /// Makes `buffer` that of the receive taken last.
    fn use_buffer(&mut self, buffer: &Self::TaggedBuffer);

    /// Hands a matched rendezvous to the sending half; see [`TagList::start_transfer`].
    fn start_transfer(
        &mut self,
        list: &mut TagList<Self::TagSlots>,
        handle: Handle,
        headers: [u8; RENDEZVOUS_HEADER_LEN],
    );

    /// Stores `bytes` at the start of the buffers of the receive taken last.
    fn scatter_bytes(&mut self, bytes: &[u8]) -> Result<(), Denied>;

    /// Checks that the peer may use all of `reth` in this way.
    fn check(&mut self, reth: Reth, access: Access) -> Result<(), Denied>;

    /// Atomically replaces the eight bytes at `reth` by `update` of them, and returns them.
    fn update(
        &mut self,
        reth: Reth,
        access: Access,
        update: impl Fn(u64) -> u64,
    ) -> Result<u64, Denied>;

    /// Makes earlier writes to `reth`, or to all of its region, reach the placement in `access`.
    fn flush(&mut self, reth: Reth, whole_region: bool, access: Access) -> Result<(), Denied>;

    fn invalidate(&mut self, key: Key) -> Result<(), Denied>;

    /// Sends a response. Its payload, if any, is read from the start of `header.reth`.
    fn transmit(&mut self, header: &Header) -> Result<(), Denied>;
}

/// A [`ReceiveHost`] that can store payloads of type `P`.
pub(crate) trait PayloadSink<P>: ReceiveHost {
    /// Stores `payload` at `offset` in the buffers of the receive taken last.
    fn scatter(&mut self, offset: u32, payload: &mut P) -> Result<(), Denied>;

    /// Stores the network header of `payload` at the start of those buffers.
    fn scatter_grh(&mut self, payload: &mut P) -> Result<(), Denied>;

    /// Stores `payload` at the start of `reth`.
    fn write(&mut self, reth: Reth, payload: &mut P) -> Result<(), Denied>;

    /// Fills `to` from the front of `payload`, which then starts after those bytes.
    fn read(&mut self, payload: &mut P, to: &mut [u8]) -> Option<()>;
}

/// The error that ends the queue pair as soon as its NAK is out.
#[derive(Clone, Copy)]
struct FatalNak {
    psn: Psn,
    syndrome: Syndrome,
    /// The status of the receive in use. Without one, an event reports the error.
    status: Status,
}

/// What the next packet in turn would be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expectation {
    Message,
    RestOfMessage,
    /// The one that a NAK has named.
    Retransmission,
}

/// The receiving half. `S` stores the replies to READ and atomic requests.
pub(crate) struct Responder<S> {
    pub(crate) attributes: Attributes,
    /// Receives come from a shared queue, which this queue pair must not flush.
    shares_receives: bool,
    /// That queue matches tags.
    pub(crate) matches_tags: bool,
    expected: Psn,
    /// Counts the messages that were carried out.
    msn: u32,
    message: Option<Message>,
    last_message_len: u32,
    receive: Option<Receive>,
    /// What the completion of the receive in use will say, if its message arrives whole.
    tagging: Tagging,
    success: Status,
    replies: Replies<S>,
    /// The acknowledgement that follows the replies. One covers a whole burst.
    ack: Option<Syndrome>,
    /// A NAK has named `expected`; later packets are dropped in silence until it comes (9.7.5.2.4).
    nak_sent: bool,
    /// The latest request was a duplicate.
    repeating: bool,
    /// A packet has been carried out since the last acknowledgement.
    unacknowledged: bool,
    /// The RNR NAK for the oldest reply that is due, while that waits for a slow page fault.
    reply_nak: Option<Syndrome>,
    /// It has been sent since the last duplicate request.
    reply_nak_sent: bool,
    losses: Losses,
    fatal_nak: Option<FatalNak>,
    established: bool,
    flushed: bool,
}

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// `replies` needs `max_dest_rd_atomic` elements; see also [`Self::replace_replies`].
    pub(crate) fn new(replies: S, shares_receives: bool) -> Self {
        Self {
            attributes: Attributes::default(),
            shares_receives,
            matches_tags: false,
            expected: Psn::default(),
            msn: 0,
            message: None,
            last_message_len: 0,
            receive: None,
            tagging: Tagging::None,
            success: Status::Success,
            replies: Replies::new(replies),
            ack: None,
            nak_sent: false,
            repeating: false,
            unacknowledged: false,
            reply_nak: None,
            reply_nak_sent: false,
            losses: Losses::default(),
            fatal_nak: None,
            established: false,
            flushed: false,
        }
    }

    /// Forgets everything in progress. The next request has `psn`.
    pub(crate) fn restart(&mut self, psn: Psn) {
        (self.expected, self.msn, self.last_message_len) = (psn, 0, 0);
        (self.message, self.receive, self.ack, self.fatal_nak) = (None, None, None, None);
        (self.nak_sent, self.established, self.flushed) = (false, false, false);
        (self.tagging, self.success) = (Tagging::None, Status::Success);
        (self.unacknowledged, self.reply_nak, self.reply_nak_sent) = (false, None, false);
        self.losses = Losses::default();
        self.replies.clear();
    }

    /// Moves the latest replies into `storage`, and returns the old storage.
    pub(crate) fn replace_replies(&mut self, storage: S) -> S {
        self.replies.replace(storage)
    }

    pub(crate) fn expectation(&self) -> Expectation {
        match self.message {
            _ if self.nak_sent => Expectation::Retransmission,
            Some(_) => Expectation::RestOfMessage,
            None => Expectation::Message,
        }
    }

    pub(crate) fn expected_psn(&self) -> Psn {
        self.expected
    }

    /// The payload of the last message that was carried out, in bytes.
    pub(crate) fn last_message_len(&self) -> u32 {
        self.last_message_len
    }

    /// Of requests and of replies alike.
    pub(crate) fn losses(&self) -> Losses {
        self.losses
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
    fn fault_nak(&self, host: &mut impl ReceiveHost) -> Option<Syndrome> {
        if !host.is_stalled() {
            return None;
        }
        let age = host.abandon_stall(self.fault_silence())?;
        let least = rnr_delay(self.attributes.min_rnr_timer);
        Some(Syndrome::RnrNak(rnr_code(age.max(least))))
    }

    /// Takes a request packet. The caller polls after the last of a burst.
    pub(crate) fn handle<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) {
        let transport = self.attributes.transport;
        if header.opcode.transport != transport || header.opcode.operation.is_response() {
            return host.count(Counter::DropBadOpcode);
        }
        if !host.state().receives() || self.fatal_nak.is_some() {
            return host.count(Counter::DropQpState);
        }
        if transport == Transport::Ud {
            return self.handle_datagram(header, payload, host);
        }
        if !core::mem::replace(&mut self.established, true) && host.state() == State::ReadyToReceive
        {
            host.raise(Event::Established);
        }
        if transport.is_reliable() {
            self.handle_reliable(header, payload, host);
        } else {
            self.handle_unreliable(header, payload, host);
        }
    }

    fn handle_reliable<P>(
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
    fn handle_unreliable<P>(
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

    /// Ends the queue pair, and tells its owner by the receive in use or else by an event.
    fn fail(&mut self, status: Status, host: &mut impl ReceiveHost) {
        host.enter(State::Error);
        match self.receive {
            Some(_) => self.abandon_receive(status, host),
            None if status == Status::RemoteAccess => host.raise(Event::AccessViolation),
            None => host.raise(Event::InvalidRequest),
        }
    }

    /// Completes the receive in use, if there is one, with an error.
    fn abandon_receive(&mut self, status: Status, host: &mut impl ReceiveHost) {
        if matches!(self.tagging, Tagging::Unexpected { .. }) {
            host.with_tags(|_, list| self.forget_unexpected(list));
        }
        if let Some(receive) = self.receive.take() {
            host.complete(&Received {
                tagging: core::mem::take(&mut self.tagging),
                ..Received::empty(receive.wr_id, status)
            });
        }
    }

    fn flush(&mut self, host: &mut impl ReceiveHost) -> Next {
        self.abandon_receive(Status::Flushed, host);
        if self.shares_receives {
            if !core::mem::replace(&mut self.flushed, true) {
                host.announce_flushed();
            }
            return Next::Idle;
        }
        for _ in 0..FLUSH_BUDGET {
            let Some(receive) = host.take_receive() else {
                return Next::Idle;
            };
            host.complete(&Received::empty(receive.wr_id, Status::Flushed));
        }
        Next::Soon
    }
}
