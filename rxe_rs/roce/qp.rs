// SPDX-License-Identifier: GPL-2.0

//! What the two halves of a QP share: its state, its attributes, and the [`Host`] trait.
//!
//! The *host* is whatever runs the protocol: the data path in the module, the simulator in tests.

use super::counter::Counter;
use super::number::{Mtu, Qpn};
use super::opcode::Transport;
use super::time::Nanos;

/// The state of a QP (10.3.1). The values are those of `enum ib_qp_state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Reset = 0,
    Init,
    ReadyToReceive,
    ReadyToSend,
    SendDrain,
    SendError,
    Error,
}

impl State {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        Some(match code {
            0 => Self::Reset,
            1 => Self::Init,
            2 => Self::ReadyToReceive,
            3 => Self::ReadyToSend,
            4 => Self::SendDrain,
            5 => Self::SendError,
            6 => Self::Error,
            _ => return None,
        })
    }

    /// Whether send WQEs may be posted. In SQD they wait, and in SQE and ERR they are flushed.
    pub(crate) fn accepts_sends(self) -> bool {
        !matches!(self, Self::Reset | Self::Init | Self::ReadyToReceive)
    }

    pub(crate) fn sends(self) -> bool {
        matches!(self, Self::ReadyToSend | Self::SendDrain)
    }

    pub(crate) fn receives(self) -> bool {
        !matches!(self, Self::Reset | Self::Init | Self::Error)
    }
}

/// Access rights of an MR, an MW or a QP. The bits are those of `enum ib_access_flags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access(pub(crate) u32);

impl Access {
    /// Always granted.
    pub(crate) const LOCAL_READ: Self = Self(0);
    pub(crate) const LOCAL_WRITE: Self = Self(1 << 0);
    pub(crate) const REMOTE_WRITE: Self = Self(1 << 1);
    pub(crate) const REMOTE_READ: Self = Self(1 << 2);
    pub(crate) const REMOTE_ATOMIC: Self = Self(1 << 3);
    pub(crate) const BIND_WINDOW: Self = Self(1 << 4);
    pub(crate) const ZERO_BASED: Self = Self(1 << 5);

    /// The rights that a FLUSH with these placement types needs: global, persistent or both.
    pub(crate) const fn flush(placement: u8) -> Self {
        Self((placement as u32 & 3) << 8)
    }

    pub(crate) const fn writes(self) -> bool {
        self.0 & (Self::LOCAL_WRITE.0 | Self::REMOTE_WRITE.0 | Self::REMOTE_ATOMIC.0) != 0
    }

    pub(crate) const fn allows(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

/// The `rnr_retry` that means no limit (C9-132).
pub(crate) const RETRY_FOREVER: u8 = 7;

/// The attributes of a queue pair that the protocol obeys.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attributes {
    pub(crate) transport: Transport,
    pub(crate) number: Qpn,
    pub(crate) peer: Qpn,
    pub(crate) mtu: Mtu,
    pub(crate) qkey: u32,
    pub(crate) access: Access,
    pub(crate) timeout: u8,
    pub(crate) retry_count: u8,
    pub(crate) rnr_retry: u8,
    pub(crate) min_rnr_timer: u8,
    pub(crate) max_rd_atomic: u8,
}

/// An affiliated asynchronous event of a QP (11.6.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Established,
    Drained,
    InvalidRequest,
    AccessViolation,
    Fatal,
    LastWqeReached,
    /// There is no path migration, so only injection rules cause these two.
    PathMigrated,
    PathMigrationError,
}

/// What either half needs from its surroundings.
pub(crate) trait Host {
    fn state(&self) -> State;

    /// Moves the QP to SQE or ERR, and makes sure that its other half is polled.
    fn enter(&mut self, state: State);

    fn raise(&mut self, event: Event);

    fn count(&mut self, counter: Counter);

    /// Whether the last memory access failed only because a page is not present: a *stall*.
    ///
    /// The protocol then leaves its state unchanged. Once the page fault is resolved, the host
    /// passes in the same packet again, or polls again.
    fn is_stalled(&self) -> bool;
}

/// When a half wants to be polled again, if nothing arrives before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Idle,
    /// The budget ran out with work left.
    Soon,
    At(Nanos),
}

impl Next {
    pub(crate) fn earlier(self, other: Self) -> Self {
        match (self, other) {
            (Self::At(one), Self::At(other)) => Self::At(one.min(other)),
            (Self::Soon, _) | (_, Self::Idle) => self,
            _ => other,
        }
    }
}

/// How many work requests one poll flushes.
pub(crate) const FLUSH_BUDGET: u32 = 256;
