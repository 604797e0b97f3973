// SPDX-License-Identifier: GPL-2.0

//! The five-bit timer codes of a QP, the local ACK timeout and the RNR NAK timer, as durations.

/// A duration, or an instant on a monotonic clock, in nanoseconds.
pub(crate) type Nanos = u64;

/// The largest value of a five-bit timer field.
pub(crate) const MAX_TIMER_CODE: u8 = 31;

/// The local ACK timeout, 4.096 µs × 2^`code`. Code 0 disables it (9.7.6.1.3, C9-140).
pub(crate) fn ack_timeout(code: u8) -> Option<Nanos> {
    (code != 0).then(|| 4096 << (code & MAX_TIMER_CODE))
}

/// The code of the shortest RNR wait that is at least `delay`. If none is, that of the longest.
pub(crate) fn rnr_code(delay: Nanos) -> u8 {
    (1..=MAX_TIMER_CODE)
        .find(|&code| rnr_delay(code) >= delay)
        .unwrap_or(0)
}

/// How long the timer field of an RNR NAK tells the requester to wait (9.7.5.2.8).
pub(crate) fn rnr_delay(code: u8) -> Nanos {
    // In units of 10 µs, codes 1 to 31 mean 1, 2, 3, 4, 6, 8, 12, ... Code 0 is the longest.
    let tens: Nanos = match code & MAX_TIMER_CODE {
        0 => 1 << 16,
        1 => 1,
        code if code & 1 == 0 => 1 << (code >> 1),
        code => (3 << (code >> 1)) >> 1,
    };
    tens.saturating_mul(10_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_codes_follow_the_table() {
        // `enum ib_rnr_timeout`, in microseconds.
        let table: [u64; 32] = [
            655_360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1_280, 1_920,
            2_560, 3_840, 5_120, 7_680, 10_240, 15_360, 20_480, 30_720, 40_960, 61_440, 81_920,
            122_880, 163_840, 245_760, 327_680, 491_520,
        ];
        for (code, microseconds) in (0..).zip(table) {
            assert_eq!(rnr_delay(code), microseconds * 1000, "code {code}");
        }
    }

    #[test]
    fn ack_timeouts_double_from_8_microseconds() {
        assert_eq!(ack_timeout(0), None);
        assert_eq!(ack_timeout(1), Some(8_192));
        assert_eq!(ack_timeout(31), Some(8_796_093_022_208));
        for code in 2..=31 {
            assert_eq!(
                ack_timeout(code),
                ack_timeout(code - 1).map(|time| 2 * time)
            );
        }
    }

    #[test]
    fn a_delay_is_rounded_up_to_an_rnr_code() {
        for code in 1..=31 {
            assert_eq!(rnr_code(rnr_delay(code)), code);
            assert_eq!(rnr_code(rnr_delay(code) + 1), (code + 1) % 32);
        }
        assert_eq!([0, Nanos::MAX].map(rnr_code), [1, 0]);
    }
}
