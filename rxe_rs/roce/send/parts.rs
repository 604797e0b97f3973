// SPDX-License-Identifier: GPL-2.0

//! Splits a READ that is long for the congestion window into *parts*.
//!
//! A responder sends all of a READ's data at once. So each part is a READ request of its own, with
//! the next PSNs, and counts against `max_rd_atomic`. A duplicate must stay within the request that
//! it repeats (9.7.5.1.4), so the bounds of a part never change while it is outstanding.

/// Parts are no longer than this many packets, unless too few of them could be outstanding.
const USUAL_LIMIT: u32 = 256;

/// The parts of a READ end at multiples of a power of two, counted from its first packet.
#[derive(Default)]
pub(super) struct Parts {
    /// The exponents for the packets before `changed_at`, and for the others.
    old: u8,
    new: u8,
    changed_at: u64,
}

impl Parts {
    /// Fits the parts from packet `sent` on to the window, unless the last change is outstanding.
    pub(super) fn fit(&mut self, cwnd: u32, max_rd_atomic: u8, acked: u64, sent: u64) {
        // Two parts are in flight where possible, so that the responder never waits for a request.
        let fills_window = cwnd.checked_div(max_rd_atomic.into()).unwrap_or(cwnd);
        let packets = (cwnd / 2).min(USUAL_LIMIT).max(fills_window);
        let exponent = packets.checked_ilog2().unwrap_or(0) as u8;
        if exponent != self.new && acked >= self.changed_at {
            (self.old, self.new, self.changed_at) = (self.new, exponent, sent);
        }
    }

    /// The end of the part with the unacknowledged `packet`, of a READ with packets `first..end`.
    pub(super) fn end(&self, packet: u64, first: u64, end: u64) -> u64 {
        let exponent = if packet < self.changed_at {
            self.old
        } else {
            self.new
        };
        let last = packet.wrapping_sub(first) | !u64::MAX.wrapping_shl(exponent.into());
        first.saturating_add(last).saturating_add(1).min(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_fit_the_window_and_the_read_depth() {
        for (cwnd, depth, packets) in [
            (1, 16, 1),
            (64, 16, 32),
            (64, 1, 64),
            (100, 0, 64),
            (4096, 128, 256),
            (4096, 4, 1024),
        ] {
            let mut parts = Parts::default();
            parts.fit(cwnd, depth, 7, 7);
            assert_eq!(parts.end(7, 7, 10_000), 7 + packets, "{cwnd} {depth}");
        }
    }

    #[test]
    fn outstanding_parts_keep_their_bounds() {
        let mut parts = Parts::default();
        parts.fit(16, 16, 0, 0);
        parts.fit(64, 16, 0, 16);
        parts.fit(2, 16, 15, 64);
        let ends = [0, 7, 8, 16, 32, 64, 99].map(|packet| parts.end(packet, 0, 100));
        assert_eq!(ends, [8, 8, 16, 32, 64, 96, 100]);
    }
}
