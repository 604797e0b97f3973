// SPDX-License-Identifier: GPL-2.0

//! Work requests and their outcomes.

use super::header::Reth;
use super::number::{Qpn, SrqNumber};
use super::opcode::{ImmOrInv, Operation};
use super::tags::Tagging;

/// How a work request ended (11.6.2). The values are those of the verbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Success = 0,
    LocalLength = 1,
    LocalOperation = 2,
    LocalProtection = 4,
    Flushed = 5,
    /// A bind, a fast registration or a local invalidation has failed.
    WindowBind = 6,
    BadResponse = 7,
    /// The receive was for a WRITE with immediate data that its key does not allow.
    LocalAccess = 8,
    RemoteInvalidRequest = 9,
    RemoteAccess = 10,
    RemoteOperation = 11,
    RetryExceeded = 12,
    RnrRetryExceeded = 13,
    /// The entry to delete is not in the list.
    TagError = 22,
    /// The data does not fit the buffer that it matched. The queue pair goes on.
    RendezvousIncomplete = 23,
}

/// What a send work request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    /// A message to the peer.
    Remote(Operation),
    /// Work on a key, which the host carries out and which sends nothing.
    Local(LocalVerb),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LocalVerb {
    Invalidate,
    Register,
    Bind,
}

impl Default for Verb {
    fn default() -> Self {
        Self::Remote(Operation::Send)
    }
}

/// A send work request. Its buffers stay with the host.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub(crate) wr_id: u64,
    pub(crate) verb: Verb,
    pub(crate) signaled: bool,
    pub(crate) solicited: bool,
    pub(crate) fenced: bool,
    /// It is a step of a rendezvous, which the program did not post.
    pub(crate) rendezvous: bool,
    /// `reth.len` is the length of the message, also for a SEND.
    pub(crate) reth: Reth,
    pub(crate) imm_or_inv: ImmOrInv,
    pub(crate) imm_or_rkey: u32,
    pub(crate) operand: u64,
    pub(crate) compare: u64,
    pub(crate) flush: u8,
    pub(crate) srq: SrqNumber,
    /// The destination of a datagram.
    pub(crate) peer: Qpn,
    pub(crate) qkey: u32,
    /// Why the host could not make sense of the request, which then fails in its turn.
    pub(crate) defect: Option<Status>,
}

impl Request {
    pub(crate) fn needs_reply(&self) -> bool {
        matches!(self.verb, Verb::Remote(operation) if operation.needs_reply())
    }
}

/// A receive work request. Its buffers stay with the host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receive {
    pub(crate) wr_id: u64,
    pub(crate) capacity: u32,
    /// The host could not make sense of the request, which fails when a message needs it.
    pub(crate) defective: bool,
}

/// The outcome of a receive work request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Received {
    pub(crate) wr_id: u64,
    pub(crate) status: Status,
    /// [`Operation::Send`], or [`Operation::Write`] for a WRITE with immediate data.
    pub(crate) operation: Operation,
    pub(crate) len: u32,
    pub(crate) imm_or_inv: ImmOrInv,
    pub(crate) imm_or_rkey: u32,
    pub(crate) solicited: bool,
    pub(crate) source: Qpn,
    pub(crate) tagging: Tagging,
}

impl Received {
    pub(crate) fn empty(wr_id: u64, status: Status) -> Self {
        Self {
            wr_id,
            status,
            operation: Operation::Send,
            len: 0,
            imm_or_inv: ImmOrInv::None,
            imm_or_rkey: 0,
            solicited: false,
            source: Qpn::default(),
            tagging: Tagging::None,
        }
    }
}
