// SPDX-License-Identifier: GPL-2.0

//! Follows a kernel caller's QP from its connection to its draining.
//!
//! Until the caller has asked for a state beyond INIT, it may destroy the QP without draining it.
//!
//! With an SRQ, the caller takes `IB_EVENT_QP_LAST_WQE_REACHED` for the end of the QP's
//! receives. It may then queue the QP for destruction, as IPoIB does, so it must not get the event
//! twice.

use kernel::sync::atomic::{Acquire, Atomic, Release};

const IN_USE: u32 = 0;
/// The caller has moved the QP to ERR.
const DRAINING: u32 = 1;
/// The event has followed that move.
const DRAINED: u32 = 2;
/// The event has come first. It may be a late one from before a reset, so receives go on.
const ANNOUNCED: u32 = 3;

pub(crate) struct Drain {
    phase: Atomic<u32>,
    connected: Atomic<bool>,
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            phase: Atomic::new(IN_USE),
            connected: Atomic::new(false),
        }
    }
}

impl Drain {
    /// The caller is moving the QP to a state beyond INIT.
    pub(in super::super) fn connect(&self) {
        self.connected.store(true, Release);
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connected.load(Acquire)
    }

    /// The caller is moving the QP to ERR.
    pub(in super::super) fn begin(&self) {
        let _ = self.phase.cmpxchg(IN_USE, DRAINING, Release);
    }

    pub(in super::super) fn has_begun(&self) -> bool {
        self.phase.load(Acquire) != IN_USE
    }

    /// Notes the event. Returns whether it is the first since the QP was reset.
    pub(in super::super) fn announce(&self) -> bool {
        self.phase.cmpxchg(IN_USE, ANNOUNCED, Release).is_ok()
            || self.phase.cmpxchg(DRAINING, DRAINED, Release).is_ok()
    }

    pub(in super::super) fn reset(&self) {
        // In this order, so that a drained QP never looks as if it were in use.
        self.connected.store(false, Release);
        self.phase.store(IN_USE, Release);
    }

    /// Whether `ib_drain_qp` may have ended, so that the QP must complete no receive of its SRQ.
    pub(super) fn is_over(&self) -> bool {
        self.phase.load(Acquire) == DRAINED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_event_after_the_move_to_err_ends_the_receives() {
        let drain = Drain::default();
        drain.announce();
        assert!(!drain.is_over());
        drain.reset();
        assert!(!drain.has_begun());
        drain.begin();
        assert!(drain.has_begun() && !drain.is_over());
        drain.announce();
        assert!(drain.is_over());
        drain.begin();
        assert!(drain.is_over());
        drain.reset();
        assert!(!drain.is_over());
    }

    #[test]
    fn the_event_passes_once_between_resets() {
        let drain = Drain::default();
        for moved_first in [false, true, false] {
            if moved_first {
                drain.begin();
            }
            assert!(drain.announce() && !drain.announce());
            drain.begin();
            assert!(!drain.announce());
            drain.reset();
        }
    }
}
