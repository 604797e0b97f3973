// SPDX-License-Identifier: GPL-2.0

//! The life of a receive WQE: taken for a message, then completed, failed or flushed.
//!
//! The responder holds at most one at a time, the *current receive*.

use core::ops::DerefMut;

use super::super::header::Header;
use super::super::opcode::Transport;
use super::super::qp::{Event, Next, State, FLUSH_BUDGET};
use super::super::tags::Tagging;
use super::super::work::{Receive, Received, Status};
use super::{ReceiveHost, Reply, Responder};

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// Returns the current receive. If there is none, takes the next WQE from the queue.
    pub(super) fn claim_receive(&mut self, host: &mut impl ReceiveHost) -> Option<Receive> {
        if self.receive.is_none() {
            self.receive = host.take_receive();
        }
        self.receive
    }

    /// Completes the current receive with the message that `header` ends.
    pub(super) fn deliver(&mut self, header: &Header, len: u32, host: &mut impl ReceiveHost) {
        if let Some(receive) = self.receive.take() {
            host.complete(&Received {
                status: core::mem::replace(&mut self.receive_status, Status::Success),
                tagging: core::mem::take(&mut self.tagging),
                ..self.completion(header, receive.wr_id, len)
            });
        }
    }

    /// The successful completion of `wr_id` for the message that `header` ends.
    pub(super) fn completion(&self, header: &Header, wr_id: u64, len: u32) -> Received {
        Received {
            operation: header.opcode.operation,
            len,
            imm_or_inv: header.opcode.imm_or_inv,
            imm_or_rkey: header.imm_or_rkey,
            solicited: header.solicited,
            source: match self.attributes.transport {
                Transport::Ud => header.source,
                _ => self.attributes.peer,
            },
            ..Received::empty(wr_id, Status::Success)
        }
    }

    /// Moves the QP to ERR. The current receive reports why, or else an asynchronous event does.
    pub(super) fn fail(&mut self, status: Status, host: &mut impl ReceiveHost) {
        host.enter(State::Error);
        match self.receive {
            Some(_) => self.abandon_receive(status, host),
            None if status == Status::RemoteAccess => host.raise(Event::AccessViolation),
            None if status == Status::LocalOperation => host.raise(Event::Fatal),
            None => host.raise(Event::InvalidRequest),
        }
    }

    /// Completes the current receive, if there is one, with an error.
    pub(super) fn abandon_receive(&mut self, status: Status, host: &mut impl ReceiveHost) {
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

    /// Completes the receive WQEs as flushed. Those still in an SRQ are left for its other QPs.
    pub(super) fn flush(&mut self, host: &mut impl ReceiveHost) -> Next {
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
