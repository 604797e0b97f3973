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
