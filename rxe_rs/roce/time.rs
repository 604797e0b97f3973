// SPDX-License-Identifier: GPL-2.0

//! The protocol's encodings of time.

/// A duration, or an instant on a monotonic clock, in nanoseconds.
pub(crate) type Nanos = u64;

/// The largest value of a five-bit timer field.
pub(crate) const MAX_TIMER_CODE: u8 = 31;

/// The local ACK timeout, 4.096 µs × 2^`code`. Code 0 disables it (9.7.6.1.3).
pub(crate) fn ack_timeout(code: u8) -> Option<Nanos> {
    (code != 0).then(|| 4096 << (code & MAX_TIMER_CODE))
}

/// The RNR timer code with the shortest wait of at least `delay`, or else with the longest.
pub(crate) fn rnr_code(delay: Nanos) -> u8 {
    (1..=MAX_TIMER_CODE)
        .find(|&code| rnr_delay(code) >= delay)
        .unwrap_or(0)
}

/// The wait that an RNR NAK names (9.7.5.2.8).
pub(crate) fn rnr_delay(code: u8) -> Nanos {
    // In tens of microseconds the series runs 1, 2, 3, 4, 6, 8, 12, ... and code 0 ends it.
    let tens: Nanos = match code & MAX_TIMER_CODE {
        0 => 1 << 16,
        1 => 1,
        code if code & 1 == 0 => 1 << (code >> 1),
        code => (3 << (code >> 1)) >> 1,
    };
    tens.saturating_mul(10_000)
}
