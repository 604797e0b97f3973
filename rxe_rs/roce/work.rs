// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions as the protocol sees them.
//!
//! The host decodes WQEs into these types and encodes CQEs from them. It keeps the SGEs to itself.

use super::header::Reth;
use super::number::{Qpn, SrqNumber};
use super::opcode::{ImmOrInv, Operation};
use super::tags::Tagging;

/// The status of a completion (11.6.2). The values are those of `enum ibv_wc_status`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Status {
    #[default]
    Success = 0,
    LocalLength = 1,
    LocalOperation = 2,
    LocalProtection = 4,
    Flushed = 5,
    /// A bind, a fast registration or a local invalidation has failed.
    WindowBind = 6,
    BadResponse = 7,
    /// A WRITE with immediate data consumed this receive, but its rkey check failed.
    LocalAccess = 8,
    RemoteInvalidRequest = 9,
    RemoteAccess = 10,
    RemoteOperation = 11,
    RetryExceeded = 12,
    RnrRetryExceeded = 13,
    /// Tag matching: the entry to delete is not in the list.
    TagError = 22,
    /// Tag matching: the rendezvous data does not fit the matched buffer. The QP does not fail.
    RendezvousIncomplete = 23,
    // The rest only injection rules cause.
    LocalEeContext = 3,
    LocalRddViolation = 14,
    RemoteInvalidRdRequest = 15,
    RemoteAbort = 16,
    InvalidEeContextNumber = 17,
    InvalidEeContextState = 18,
    Fatal = 19,
    ResponseTimeout = 20,
    General = 21,
}

impl Status {
    /// The status with this value, if it is one with which a QP fails.
    pub(crate) fn error(code: u64) -> Option<Self> {
        use Status::*;
        #[rustfmt::skip]
        let errors = [
            LocalLength, LocalOperation, LocalEeContext, LocalProtection, Flushed, WindowBind,
            BadResponse, LocalAccess, RemoteInvalidRequest, RemoteAccess, RemoteOperation,
            RetryExceeded, RnrRetryExceeded, LocalRddViolation, RemoteInvalidRdRequest, RemoteAbort,
            InvalidEeContextNumber, InvalidEeContextState, Fatal, ResponseTimeout, General,
        ];
        errors.into_iter().find(|&status| status as u64 == code)
    }
}

/// What a send work request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    /// A message to the peer.
    Remote(Operation),
    /// An operation on an MR or MW. The host carries it out, and no packet is sent.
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
    /// It is the READ or FIN of a tag-matching rendezvous, which the device itself issues.
    pub(crate) rendezvous: bool,
    /// `reth.len` is the length of the message, also for a SEND.
    pub(crate) reth: Reth,
    pub(crate) imm_or_inv: ImmOrInv,
    pub(crate) imm_or_rkey: u32,
    /// The swap or add operand of an atomic.
    pub(crate) operand: u64,
    pub(crate) compare: u64,
    /// The FETH: selectivity level and placement type.
    pub(crate) flush: u8,
    pub(crate) srq: SrqNumber,
    /// The destination of a datagram.
    pub(crate) peer: Qpn,
    pub(crate) qkey: u32,
    /// Set if the WQE is malformed. It completes with this status after the WQEs before it.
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
    /// The total length of its SGEs.
    pub(crate) capacity: u32,
    /// Set if the WQE is malformed. It completes with this status when a message needs it.
    pub(crate) defect: Option<Status>,
}

/// The outcome of a receive work request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
            ..Self::default()
        }
    }
}
