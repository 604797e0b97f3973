// SPDX-License-Identifier: GPL-2.0

//! Recognises a process that posts short requests in quick succession without waiting for them.
//!
//! Its sending half then polls the ring from another CPU, so that the requests leave in batches
//! and the process rings no doorbell.

use super::Nanos;

/// A stream is this many runs in a row that found new requests, each at most this many bytes
/// long, and each run at most this long after the one before.
const RUNS: u8 = 8;
const MAX_LEN: u32 = 1024;
const MAX_GAP: Nanos = 1_000_000;
/// Polling ends this long after the last request was found: about what waking a CPU costs.
const POLL_TIME: Nanos = 100_000;

#[derive(Default)]
pub(crate) struct Stream {
    runs: u8,
    last_post: Nanos,
    polling: bool,
}

impl Stream {
    /// Notes a run that found new requests, of up to `longest` bytes.
    ///
    /// `ahead` says that they were posted before the earlier ones were seen to complete.
    /// `answered` says that the peer has sent a request meanwhile, as it does in a ping-pong.
    pub(crate) fn note_posts(&mut self, now: Nanos, longest: u32, ahead: bool, answered: bool) {
        let gap = now.saturating_sub(core::mem::replace(&mut self.last_post, now));
        self.runs = if gap > MAX_GAP || longest > MAX_LEN || answered {
            0
        } else if ahead {
            self.runs.saturating_add(1).min(2 * RUNS)
        } else {
            self.runs.saturating_sub(2)
        };
    }

    /// Whether the next request is expected at any moment.
    pub(crate) fn is_flowing(&self, now: Nanos) -> bool {
        self.runs >= RUNS && now.saturating_sub(self.last_post) <= POLL_TIME
    }

    /// Starts or ends polling as `wanted`, and tells `announce` of a change.
    ///
    /// Returns whether to look at the ring again without a doorbell.
    pub(crate) fn poll(&mut self, wanted: bool, announce: impl FnOnce(bool)) -> bool {
        let was_polling = core::mem::replace(&mut self.polling, wanted);
        if wanted != was_polling {
            announce(wanted);
        }
        // The run after the last that polls finds what was posted without a doorbell meanwhile.
        wanted || was_polling
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_20_posts(gap: Nanos, len: u32, ahead: bool, answered: bool) -> impl Fn(Nanos) -> bool {
        let mut stream = Stream::default();
        (1..=20).for_each(|post| stream.note_posts(post * gap, len, ahead, answered));
        move |silence| stream.is_flowing(20 * gap + silence)
    }

    #[test]
    fn quick_short_posts_flow_until_they_pause() {
        let flows = after_20_posts(1000, 64, true, false);
        assert!(flows(0) && flows(POLL_TIME) && !flows(POLL_TIME + 1));
    }

    #[test]
    fn slow_long_or_awaited_posts_are_no_stream() {
        assert!(!after_20_posts(MAX_GAP + 1, 64, true, false)(0));
        assert!(!after_20_posts(1000, MAX_LEN + 1, true, false)(0));
        assert!(!after_20_posts(1000, 64, false, false)(0));
        assert!(!after_20_posts(1000, 64, true, true)(0));
    }
}
