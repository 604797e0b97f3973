// SPDX-License-Identifier: GPL-2.0

//! What the requester knows of its round-trip time (RTT).

use super::super::time::Nanos;

/// The least RTT is measured afresh this often, in case the path has changed.
const MIN_LIFETIME: Nanos = 10_000_000_000;
/// A delay up to this may come from the scheduling of either host, and not from a queue.
const HOST_DELAY: u32 = 2_000_000;
/// A round trip up to this is that delay, and the time that the hosts take for a window.
const SHORT: u32 = 3_000_000;

/// The times are in nanoseconds, up to four seconds. Zero means that there is no sample yet.
#[derive(Clone, Copy, Default)]
pub(super) struct Rtt {
    /// The smoothed RTT and its variation, as in RFC 6298.
    srtt: u32,
    rttvar: u32,
    latest: u32,
    min: u32,
    min_at: Nanos,
}

impl Rtt {
    pub(super) fn add(&mut self, sample: Nanos) {
        let sample = sample.clamp(1, u32::MAX.into()) as u32;
        self.latest = sample;
        if self.srtt == 0 {
            (self.srtt, self.rttvar) = (sample, sample >> 1);
            return;
        }
        let blend = |old: u32, new: u32, shift| {
            old.saturating_sub(old.wrapping_shr(shift))
                .saturating_add(new.wrapping_shr(shift))
        };
        self.rttvar = blend(self.rttvar, self.srtt.abs_diff(sample), 2);
        self.srtt = blend(self.srtt, sample, 3);
    }

    /// Counts the latest sample towards the least RTT. It must not be that of a retransmission,
    /// which the response to the first copy can make too short.
    ///
    /// Returns true if the least RTT has expired while there was a queue, and now includes it.
    pub(super) fn update_min(&mut self, now: Nanos) -> bool {
        let expired = self.min == 0 || now.saturating_sub(self.min_at) >= MIN_LIFETIME;
        let inflated = expired && self.has_queue();
        if expired || self.latest <= self.min {
            (self.min, self.min_at) = (self.latest, now);
        }
        inflated
    }

    pub(super) fn smoothed(&self) -> Nanos {
        self.srtt.into()
    }

    pub(super) fn min(&self) -> Nanos {
        self.min.into()
    }

    /// The probe timeout, before its floor and its backoff.
    pub(super) fn pto(&self) -> Nanos {
        let margin = Nanos::from(self.rttvar).saturating_mul(4);
        self.smoothed().saturating_add(margin)
    }

    /// Whether packets wait in a queue, so that a larger window would only add delay.
    pub(super) fn has_queue(&self) -> bool {
        self.min != 0 && self.latest.saturating_sub(self.min) > (self.min / 2).max(HOST_DELAY)
    }

    /// Scales a `window` down to one whose queue would at most double the round trip.
    pub(super) fn without_excess(&self, window: u32) -> u32 {
        let wanted = self.min.saturating_mul(2).saturating_add(HOST_DELAY);
        if self.min == 0 || self.latest <= wanted {
            return window;
        }
        let product = u64::from(window).saturating_mul(wanted.into());
        product.checked_div(self.latest.into()).unwrap_or(0) as u32
    }

    /// Whether the whole round trip, queues included, is too short to tell a queue by.
    pub(super) fn is_short(&self) -> bool {
        (1..=SHORT).contains(&self.srtt)
    }

    /// How much of a window of `packets` is on the path, and not in a queue: the path's
    /// bandwidth-delay product, as far as this QP has a share of it.
    pub(super) fn on_path(&self, packets: u32) -> u64 {
        let product = u64::from(packets).saturating_mul(self.min.min(self.srtt).into());
        product.checked_div(self.srtt.into()).unwrap_or(0)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    /// After these samples, in microseconds.
    pub(in super::super) fn measured(samples: &[Nanos]) -> Rtt {
        let mut rtt = Rtt::default();
        for sample in samples {
            rtt.add(sample * 1000);
            rtt.update_min(0);
        }
        rtt
    }

    #[test]
    fn a_queue_shows_against_the_least_rtt() {
        for (samples, queue) in [
            ([100, 2_000], false),
            ([100, 2_200], true),
            ([50_000, 74_000], false),
            ([50_000, 76_000], true),
            ([76_000, 50_000], false),
        ] {
            assert_eq!(measured(&samples).has_queue(), queue, "{samples:?}");
        }
    }

    #[test]
    fn the_least_rtt_follows_a_path_that_has_become_longer() {
        let mut rtt = measured(&[100]);
        rtt.add(50 * MS);
        assert!(!rtt.update_min(MIN_LIFETIME - 1) && rtt.has_queue());
        assert!(rtt.update_min(MIN_LIFETIME) && !rtt.has_queue());
    }
}
