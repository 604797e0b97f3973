// SPDX-License-Identifier: GPL-2.0

//! Spreads a half's packets over time: by its congestion window, or by the CNPs that it gets.

use super::time::Nanos;

/// Packets may leave this much ahead of their time, so that they still form batches and need few
/// timer interrupts. TCP sizes its batches by the same millisecond.
const BURST: Nanos = 1_000_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Pacer {
    /// When the next packet would leave if there were no bursts.
    next_at: Nanos,
}

impl Pacer {
    /// When to go on, unless a packet may leave now.
    pub(super) fn holds_until(self, now: Nanos) -> Option<Nanos> {
        // A little early, so that a late timer does not lower the rate.
        (self.next_at > now.saturating_add(BURST)).then(|| self.next_at.saturating_sub(BURST / 4))
    }

    /// Like [`Self::holds_until`], but packets leave one by one.
    pub(super) fn holds_each_until(self, now: Nanos) -> Option<Nanos> {
        self.next_at.checked_sub(BURST).filter(|&time| time > now)
    }

    /// Notes that `packets` have left, which are to be `interval` apart.
    pub(super) fn spend(&mut self, now: Nanos, packets: u64, interval: Nanos) {
        let duration = packets.saturating_mul(interval);
        self.next_at = self.next_at.max(now).saturating_add(duration);
    }
}

/// The interval between packets after a first CNP, and the longest that CNPs can make it.
const FIRST_INTERVAL: u32 = 1_000;
const MAX_INTERVAL: u32 = 4_000_000;
/// After a cut, CNPs are ignored for this many packets: they tell of packets that left before it.
const PACKETS_PER_CUT: u8 = 8;
/// The rate rises by one part in `RECOVERY_STEPS` with each packet, or with each `RECOVERY_PERIOD`
/// if packets are closer than that. The period is DCQCN's.
const RECOVERY_STEPS: Nanos = 32;
const RECOVERY_PERIOD: Nanos = 55_000;

/// The rate limit of packets that have no congestion window: UC requests and READ responses.
///
/// Like a DCQCN reaction point, it is off until a CNP comes, falls with each, and recovers by itself.
#[derive(Clone, Copy, Default)]
pub(super) struct Throttle {
    /// In nanoseconds. Zero is off.
    interval: u32,
    ignoring: u8,
}

impl Throttle {
    /// Takes a third off the rate.
    pub(super) fn cut(&mut self) {
        if self.ignoring == 0 {
            let interval = self.interval.saturating_add(self.interval / 2);
            self.interval = interval.clamp(FIRST_INTERVAL, MAX_INTERVAL);
            self.ignoring = PACKETS_PER_CUT;
        }
    }

    /// How many packets may leave now.
    #[inline]
    pub(super) fn allowance(self, now: Nanos, pacer: Pacer) -> u32 {
        if self.interval == 0 {
            return u32::MAX;
        }
        now.saturating_add(BURST)
            .checked_sub(pacer.next_at.max(now))
            .and_then(|time| time.checked_div(self.interval.into()))
            .map_or(0, |packets| (packets as u32).saturating_add(1))
    }

    /// Notes that a packet has left.
    #[inline]
    pub(super) fn spend(&mut self, now: Nanos, pacer: &mut Pacer) {
        if self.interval == 0 {
            return;
        }
        let (interval, before) = (Nanos::from(self.interval), pacer.next_at);
        pacer.spend(now, 1, interval);
        // Idle time counts too, but not that before the first CNP.
        let since = match (self.interval, self.ignoring) {
            (FIRST_INTERVAL, PACKETS_PER_CUT) => now.max(before),
            _ => before,
        };
        let scale = interval.max(RECOVERY_PERIOD).saturating_mul(RECOVERY_STEPS);
        let recovered = interval
            .saturating_mul(scale)
            .checked_div(scale.saturating_add(pacer.next_at.saturating_sub(since)));
        self.ignoring = self.ignoring.saturating_sub(1);
        match recovered.filter(|&interval| interval >= Nanos::from(FIRST_INTERVAL / 2)) {
            Some(interval) => self.interval = interval as u32,
            None => *self = Self::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    #[test]
    fn bursts_are_a_millisecond_long_and_keep_the_rate() {
        let (mut pacer, mut now, mut sent) = (Pacer::default(), 7 * MS, 0);
        while now < 1007 * MS {
            let before = sent;
            while pacer.holds_until(now).is_none() {
                pacer.spend(now, 1, 10_000);
                sent += 1;
            }
            assert!((50..=101).contains(&(sent - before)));
            // The timer is late.
            now = pacer.holds_until(now).unwrap() + MS / 5;
        }
        assert!((100_000..100_200).contains(&sent), "{sent}");
    }

    /// Sends as fast as it may for `time`, with a CNP after each packet if `marked`.
    fn send(state: &mut (Throttle, Pacer, Nanos), time: Nanos, marked: bool) {
        let (throttle, pacer, now) = state;
        let end = *now + time;
        while *now < end {
            if throttle.allowance(*now, *pacer) == 0 {
                *now = pacer.holds_until(*now).unwrap();
            }
            throttle.spend(*now, pacer);
            *now += 5_000;
            if marked {
                throttle.cut();
            }
        }
    }

    #[test]
    fn cnps_bring_the_rate_down_and_silence_lifts_the_limit() {
        let mut state = (Throttle::default(), Pacer::default(), 1000 * MS);
        send(&mut state, 10 * MS, true);
        assert!(state.0.interval > 100_000);
        send(&mut state, 1000 * MS, true);
        assert!(state.0.interval > MAX_INTERVAL / 2);
        send(&mut state, 200 * MS, false);
        assert_eq!(state.0.allowance(state.2, state.1), u32::MAX);
    }

    #[test]
    fn cnps_without_packets_between_them_are_one_cut() {
        let mut throttle = Throttle::default();
        (0..100).for_each(|_| throttle.cut());
        assert_eq!(throttle.interval, FIRST_INTERVAL);
    }
}
