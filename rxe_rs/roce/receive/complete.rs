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
    /// The receive in use, or else the next one posted.
    pub(super) fn claim_receive(&mut self, host: &mut impl ReceiveHost) -> Option<Receive> {
        if self.receive.is_none() {
            self.receive = host.take_receive();
        }
        self.receive
    }

    /// Completes the receive in use with the message that `header` ends.
    pub(super) fn deliver(&mut self, header: &Header, len: u32, host: &mut impl ReceiveHost) {
        if let Some(receive) = self.receive.take() {
            host.complete(&Received {
                status: core::mem::replace(&mut self.success, Status::Success),
                tagging: core::mem::take(&mut self.tagging),
                ..self.completion(header, receive.wr_id, len)
            });
        }
    }

    /// What the last packet of a message has to say to the receive `wr_id`.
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

    /// Ends the queue pair, and tells its owner by the receive in use or else by an event.
    pub(super) fn fail(&mut self, status: Status, host: &mut impl ReceiveHost) {
        host.enter(State::Error);
        match self.receive {
            Some(_) => self.abandon_receive(status, host),
            None if status == Status::RemoteAccess => host.raise(Event::AccessViolation),
            None => host.raise(Event::InvalidRequest),
        }
    }

    /// Completes the receive in use, if there is one, with an error.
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
