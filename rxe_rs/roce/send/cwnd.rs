// SPDX-License-Identifier: GPL-2.0

//! The congestion window: how many packets the requester may have unacknowledged.
//!
//! After a loss, go-back-N sends everything in flight again. So the window halves on loss, and
//! grows back as packets are acknowledged. The specification has no such window.

/// Holds two READs of 16 packets, so that the second's response reveals a loss at the first's end.
const MIN: u32 = 32;
const MAX: u32 = 256;
/// The window grows by one packet for this many acknowledged.
const ACKED_PER_STEP: u32 = 4;

pub(super) struct Cwnd {
    packets: u32,
    /// Acknowledged packets that count towards the next step, like TCP's `snd_cwnd_cnt`.
    acked: u32,
}

impl Default for Cwnd {
    fn default() -> Self {
        Self {
            packets: MAX,
            acked: 0,
        }
    }
}

impl Cwnd {
    pub(super) fn packets(&self) -> u32 {
        self.packets
    }

    /// The first packet that is acknowledged afterwards completes a step.
    pub(super) fn halve(&mut self) {
        (self.packets, self.acked) = ((self.packets / 2).max(MIN), ACKED_PER_STEP - 1);
    }

    pub(super) fn grow(&mut self, acked: u32) {
        let acked = self.acked.saturating_add(acked);
        self.packets = self.packets.saturating_add(acked / ACKED_PER_STEP).min(MAX);
        self.acked = acked % ACKED_PER_STEP;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_halve_it_down_to_the_minimum() {
        let mut cwnd = Cwnd::default();
        for packets in [256, 128, 64, 32, 32] {
            assert_eq!(cwnd.packets(), packets);
            cwnd.halve();
        }
    }

    #[test]
    fn it_grows_by_a_quarter_of_what_is_acknowledged() {
        for burst in [1, 3, 7, 100] {
            let mut cwnd = Cwnd::default();
            cwnd.halve();
            for bursts in 1..1000 {
                cwnd.grow(burst);
                assert_eq!(
                    cwnd.packets(),
                    (128 + (bursts * burst).div_ceil(4)).min(256)
                );
            }
        }
    }
}
