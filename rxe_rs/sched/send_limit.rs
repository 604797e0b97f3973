// SPDX-License-Identifier: GPL-2.0

//! Limits the memory that a queue pair has waiting in its interface's transmit queue.
//!
//! A NIC never drops what it has yet to send, but a qdisc does once its queue is long or slow.
//! So the limit follows the interface's speed, and is about what leaves in a few milliseconds.

use super::Nanos;

/// The limit doubles if half of it drains within the first time, and halves beyond the second.
/// That keeps the queue's delay under the 5 ms at which CoDel starts to drop.
const FAST: Nanos = 400_000;
const SLOW: Nanos = 1_500_000;

/// The bounds of the limit, in bytes, which starts at the lower. Nothing repairs a loss on an
/// unreliable transport, so the packets of many such QPs must fit a short queue together.
const RELIABLE: (u32, u32) = (64 << 10, 1 << 20);
const UNRELIABLE: (u32, u32) = (2 << 10, 64 << 10);

pub(crate) struct SendLimit {
    bytes: u32,
    bounds: (u32, u32),
    /// The last run stopped with more to send.
    unfinished: bool,
    blocked_since: Option<Nanos>,
}

impl SendLimit {
    pub(crate) fn new(reliable: bool) -> Self {
        let bounds = if reliable { RELIABLE } else { UNRELIABLE };
        Self {
            bytes: bounds.0,
            bounds,
            unfinished: false,
            blocked_since: None,
        }
    }

    /// Sending resumes when no more than this is queued.
    pub(crate) fn low_mark(&self) -> u32 {
        self.bytes / 2
    }

    /// The bytes that a run may send while `queued` are waiting.
    ///
    /// A half that the socket has `woken` always sends, or the other half could starve it.
    pub(crate) fn room(&mut self, now: Nanos, queued: u32, woken: bool) -> u32 {
        if queued > self.low_mark() && !woken {
            return 0;
        }
        if core::mem::take(&mut self.unfinished) {
            let wanted = match now.saturating_sub(self.blocked_since.take().unwrap_or(now)) {
                ..FAST => self.bytes.saturating_mul(2),
                SLOW.. => self.bytes / 2,
                _ => self.bytes,
            };
            self.bytes = wanted.min(self.bounds.1).max(self.bounds.0);
        }
        self.bytes.saturating_sub(queued).max(self.low_mark())
    }

    /// Notes a run that had `room`, and stopped with more to send.
    pub(crate) fn note_unfinished(&mut self, now: Nanos, room: u32) {
        self.unfinished = true;
        if room == 0 {
            self.blocked_since.get_or_insert(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends without end on a link of this many Mbit/s, and returns the most that is queued once
    /// the limit has settled.
    fn longest_queue(reliable: bool, rate: u64) -> u32 {
        let (mut limit, mut now, mut queued, mut longest) = (SendLimit::new(reliable), 0, 0, 0);
        for round in 0..100 {
            let room = limit.room(now, queued, false);
            limit.note_unfinished(now, room);
            queued += room;
            if room == 0 {
                now += u64::from(queued - limit.low_mark()) * 8000 / rate;
                queued = limit.low_mark();
            }
            longest = if round < 50 { 0 } else { longest.max(queued) };
        }
        longest
    }

    #[test]
    fn the_queue_stays_under_the_delay_at_which_codel_drops() {
        for rate in [4, 20, 50, 200, 1000, 100_000] {
            assert!(u64::from(longest_queue(false, rate)) * 8000 / rate < 5_000_000);
        }
    }

    #[test]
    fn the_limit_reaches_both_of_its_bounds() {
        assert_eq!(longest_queue(false, 1), UNRELIABLE.0);
        assert_eq!(longest_queue(false, 100_000), UNRELIABLE.1);
        assert_eq!(longest_queue(true, 1), RELIABLE.0);
        assert_eq!(longest_queue(true, 100_000), RELIABLE.1);
    }

    #[test]
    fn a_woken_half_sends_though_the_other_has_taken_the_room() {
        let mut limit = SendLimit::new(true);
        assert_eq!(limit.room(0, RELIABLE.1, false), 0);
        assert_eq!(limit.room(0, RELIABLE.1, true), limit.low_mark());
    }
}
