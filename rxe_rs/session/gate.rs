// SPDX-License-Identifier: GPL-2.0

//! Follows the send queue of a session's QP as a NIC's provider would: a slot is taken from its
//! doorbell until a completion that covers it has been polled.

use kernel::prelude::*;

use crate::os::fifo::Fifo;
use crate::roce::time::Nanos;

/// A WQE that a doorbell has announced, and the requester has not fetched yet.
#[derive(Clone, Copy, Default)]
pub(crate) enum Posted {
    /// Its post has failed, so it must not run.
    #[default]
    Refused,
    Accepted {
        due: Nanos,
        checksum: Option<u32>,
    },
}

impl Posted {
    /// That of the payload at the doorbell.
    pub(crate) fn checksum(self) -> Option<u32> {
        match self {
            Self::Accepted { checksum, .. } => checksum,
            Self::Refused => None,
        }
    }
}

/// Requests are counted from the last reset, without those that were refused.
pub(crate) struct Gate {
    granted: u32,
    posted: Fifo<Posted>,
    /// For each CQE that is not known to be polled, its number and the requests that it covers.
    completions: Fifo<(u64, u64)>,
    accepted: u64,
    signaled: u64,
    retired: u64,
    freed: u64,
    /// The latest doorbell has found the queue full.
    pub(crate) overflowed: bool,
    /// The current run has found that the next WQE may not start yet.
    pub(crate) has_waited: bool,
}

impl Gate {
    pub(crate) fn new(capacity: u32, granted: u32) -> Result<Self> {
        Ok(Self {
            granted,
            posted: Fifo::new(capacity, GFP_KERNEL_ACCOUNT)?,
            completions: Fifo::new(granted, GFP_KERNEL_ACCOUNT)?,
            accepted: 0,
            signaled: 0,
            retired: 0,
            freed: 0,
            overflowed: false,
            has_waited: false,
        })
    }

    pub(crate) fn clear(&mut self) {
        self.posted.clear();
        self.completions.clear();
        self.overflowed = false;
        (self.accepted, self.signaled, self.retired, self.freed) = (0, 0, 0, 0);
    }

    /// How many WQEs of the ring are announced and not fetched.
    pub(crate) fn waiting(&self) -> u32 {
        self.posted.len()
    }

    /// Frees the slots that the first `polled` entries of the CQ cover.
    pub(crate) fn note_polled(&mut self, polled: u64) {
        while let Some((_, covered)) = self.completions.first().filter(|it| it.0 <= polled) {
            self.freed = covered;
            self.completions.pop();
        }
    }

    pub(crate) fn taken(&self) -> u64 {
        self.accepted.saturating_sub(self.freed)
    }

    /// Those of the taken slots that no signaled request covers.
    pub(crate) fn unsignaled(&self) -> u64 {
        self.accepted.saturating_sub(self.signaled.max(self.freed))
    }

    pub(crate) fn has_room_for(&self, count: u32) -> bool {
        self.taken().saturating_add(count.into()) <= self.granted.into()
    }

    pub(crate) fn post(&mut self, posted: Posted, signaled: bool) -> Option<()> {
        self.posted.push(posted)?;
        if let Posted::Accepted { .. } = posted {
            self.accepted = self.accepted.wrapping_add(1);
            if signaled {
                self.signaled = self.accepted;
            }
        }
        Some(())
    }

    pub(crate) fn next(&self) -> Option<Posted> {
        self.posted.first()
    }

    pub(crate) fn fetch(&mut self) {
        self.posted.pop();
    }

    /// Ends the oldest request, with the CQE that has this number, or none if that is 0.
    pub(crate) fn retire(&mut self, entry: u64) {
        self.retired = self.retired.wrapping_add(1);
        if entry > 0 {
            // It is full only if the mode is not strict, and then nothing depends on it.
            self.completions.push((entry, self.retired));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_free_once_a_completion_that_covers_it_is_polled() {
        let mut gate = Gate::new(7, 3).unwrap();
        let accepted = Posted::Accepted {
            due: 0,
            checksum: None,
        };
        for round in 1..10 {
            for signaled in [false, true, false] {
                assert!(gate.has_room_for(1));
                gate.post(accepted, signaled).unwrap();
            }
            gate.post(Posted::Refused, true).unwrap();
            (0..4).for_each(|_| gate.fetch());
            [0, 2 * round - 1]
                .into_iter()
                .for_each(|it| gate.retire(it));
            gate.note_polled(2 * round - 2);
            assert_eq!((gate.taken(), gate.unsignaled()), (3, 1));
            assert!(!gate.has_room_for(1));
            gate.note_polled(2 * round - 1);
            assert!(gate.has_room_for(2) && !gate.has_room_for(3));
            // As when an unsignaled request fails.
            gate.retire(2 * round);
            gate.note_polled(2 * round);
            assert_eq!((gate.taken(), gate.unsignaled()), (0, 0));
        }
    }
}
