// SPDX-License-Identifier: GPL-2.0

//! How often packets are lost, and how many are worth sending at once meanwhile.

/// Losses are forgotten after this many packets without one.
const MEMORY: u32 = 1024;
/// The spacing that a first loss suggests.
const FIRST_SPACING: u32 = 128;
const MIN_RUN: u32 = 4;

#[derive(Clone, Copy, Default)]
pub(crate) struct Losses {
    /// The smoothed number of packets from one loss to the next, or zero if none is remembered.
    spacing: u32,
    since_last: u32,
}

impl Losses {
    pub(crate) fn are_recent(self) -> bool {
        self.spacing != 0
    }

    /// Signs with no progress between them count as one loss.
    pub(super) fn note_loss(&mut self) {
        self.spacing = match (self.spacing, core::mem::take(&mut self.since_last)) {
            (0, _) => FIRST_SPACING,
            (spacing, 0) => spacing,
            (spacing, latest) => spacing.saturating_mul(7).saturating_add(latest) / 8,
        };
    }

    pub(super) fn note_progress(&mut self, packets: u32) {
        self.since_last = self.since_last.saturating_add(packets);
        if self.since_last >= MEMORY {
            *self = Self::default();
        }
    }

    /// Cuts a run's `budget` to the length that costs least.
    ///
    /// A loss is seen only between runs, and wastes about two when the peer has a CPU of its own.
    /// Starting a run costs about as much as a packet, so the sum is least at `sqrt(spacing / 2)`.
    #[inline]
    pub(crate) fn limit(self, budget: u32) -> u32 {
        if self.are_recent() {
            budget.min(self.best_run())
        } else {
            budget
        }
    }

    #[cold]
    fn best_run(self) -> u32 {
        (self.spacing.max(self.since_last) / 2).isqrt().max(MIN_RUN)
    }
}
