// SPDX-License-Identifier: GPL-2.0

//! When to send again, how much to have in flight, and when to give up.
//!
//! The specification recovers a lost NAK or a lost retransmission only by the ACK timeout, which
//! is thousands of round trips long. So the oldest packet is sent again as a *probe* after about
//! one round trip of silence. Probes back off and spend no retry; the ACK timeout alone decides
//! that a peer is dead.

use super::super::loss::Losses;
use super::super::qp::{Attributes, RETRY_FOREVER};
use super::super::time::{ack_timeout, Nanos};
use super::window::Flight;

/// The bounds of the congestion window, in packets. The least holds two READs of 16 packets, so that
/// the second's response shows when the end of the first is lost.
const MIN_WINDOW: u32 = 32;
const MAX_WINDOW: u32 = 256;
/// The window grows by one packet for this many acknowledged.
const GROWTH_DIVISOR: u32 = 4;

/// The silence before a probe: while the round trip is unknown, and at least.
const FIRST_PROBE: Nanos = 10_000_000;
const MIN_PROBE: Nanos = 1_000_000;
/// The least silence grows by `MIN_PROBE` for this many packets that needed no probe, up to
/// `CALM_PROBE`. Setting the timer costs time too, so it rests where probes are rare.
const CALM_PACKETS: u32 = 512;
const CALM_PROBE: Nanos = 10_000_000;
const MAX_BACKOFF: u32 = 16;
/// A reply that is lost more often than this in a row is left to the probes, which back off.
const MAX_PROMPT_REPEATS: u8 = 3;

/// A timeout may take up to four times its nominal value (9.7.6.1.3). Probes do the recovering,
/// so patience costs nothing, and it spares a peer that is merely short of CPU time.
const TIMEOUT_STRETCH: Nanos = 3;

/// A smoothed round-trip time and its deviation, as in RFC 6298.
#[derive(Clone, Copy, Default)]
struct RoundTrip {
    mean: Nanos,
    deviation: Nanos,
}

impl RoundTrip {
    fn add(&mut self, sample: Nanos) {
        if self.mean == 0 {
            (self.mean, self.deviation) = (sample.max(1), sample >> 1);
            return;
        }
        let blend = |old: Nanos, new: Nanos, shift| {
            old.saturating_sub(old.wrapping_shr(shift))
                .saturating_add(new.wrapping_shr(shift))
        };
        self.deviation = blend(self.deviation, self.mean.abs_diff(sample), 2);
        self.mean = blend(self.mean, sample, 3);
    }

    fn patience(self) -> Nanos {
        match self.mean {
            0 => FIRST_PROBE,
            mean => mean.saturating_add(self.deviation.saturating_mul(4)),
        }
    }
}

/// A timer that has run out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expiry {
    Probe,
    Timeout,
}

/// Why the requester has gone back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A NAK, or a response out of turn.
    #[default]
    Loss,
    Probe,
    Timeout,
    NotReady,
}

#[derive(Default)]
pub(super) struct Recovery {
    pub(super) cause: Cause,
    pub(super) losses: Losses,
    /// How far the window is below its maximum, in packets times `GROWTH_DIVISOR`.
    deficit: u32,
    /// One packet is sent until the peer answers.
    probing: bool,
    /// The requester went back, and nothing was acknowledged since.
    rewound: bool,
    /// The latest reply that has passed the missing one.
    overtaker: Option<u64>,
    prompt_repeats: u8,
    pub(super) retries_spent: u8,
    pub(super) rnr_retries_spent: u8,
    backoff: u32,
    /// The packets acknowledged since the last probe.
    calm: u32,
    round_trip: RoundTrip,
    /// The packet being timed, and when it left.
    timed: Option<(u64, Nanos)>,
    probe_at: Option<Nanos>,
    timeout_at: Option<Nanos>,
    /// The end of an RNR wait.
    resume_at: Option<Nanos>,
}

impl Recovery {
    /// How many packets may be unacknowledged.
    pub(super) fn window(&self) -> u32 {
        if self.probing {
            1
        } else {
            MAX_WINDOW.saturating_sub(self.deficit / GROWTH_DIVISOR)
        }
    }

    fn halve_window(&mut self) {
        self.losses.note_loss();
        let window = (self.window() >> 1).max(MIN_WINDOW);
        self.deficit = MAX_WINDOW
            .saturating_sub(window)
            .saturating_mul(GROWTH_DIVISOR);
    }

    /// Zero until it has been measured.
    pub(super) fn round_trip(&self) -> Nanos {
        self.round_trip.mean
    }

    pub(super) fn is_paused(&self) -> bool {
        self.resume_at.is_some()
    }

    /// Notes that `packet` left for the first time, asking for a response.
    pub(super) fn time(&mut self, packet: u64, now: Nanos) {
        self.timed.get_or_insert((packet, now));
    }

    /// Notes that `packets` more were acknowledged, up to `acked`, and `left` have not been.
    pub(super) fn progress(&mut self, now: Nanos, packets: u64, acked: u64, left: u64) {
        if let Some((_, left_at)) = self.timed.take_if(|(packet, _)| *packet < acked) {
            self.round_trip.add(now.saturating_sub(left_at));
            self.backoff = 0;
        }
        // Only a long READ has this many. It offers no packet to time, however long it takes.
        if left > MAX_WINDOW.into() {
            self.backoff = 0;
        }
        self.deficit = self.deficit.saturating_sub(packets as u32);
        self.calm = self.calm.saturating_add(packets as u32);
        self.losses.note_progress(packets as u32);
        if core::mem::take(&mut self.probing) && left > 0 {
            self.halve_window();
        }
        (self.rewound, self.overtaker, self.prompt_repeats) = (false, None, 0);
        (self.retries_spent, self.rnr_retries_spent) = (0, 0);
        (self.probe_at, self.timeout_at, self.resume_at) = (None, None, None);
    }

    /// Notes a sign of loss. Returns false if it is old news: the requester went back already.
    pub(super) fn loss(&mut self) -> bool {
        if self.rewound {
            return false;
        }
        self.cause = Cause::Loss;
        self.halve_window();
        // Loss explains the earlier silences, and leaves few packets that can be timed.
        (self.rewound, self.timed, self.backoff) = (true, None, 0);
        true
    }

    /// Notes a reply that has passed the missing one. Returns true if the responder has gone back
    /// since the last such reply: then the missing one was sent again, and lost again.
    pub(super) fn overtaken_again(&mut self, packet: u64) -> bool {
        let last = self.overtaker.replace(packet);
        let again =
            last.is_some_and(|last| packet <= last) && self.prompt_repeats < MAX_PROMPT_REPEATS;
        if again {
            self.prompt_repeats = self.prompt_repeats.saturating_add(1);
            (self.cause, self.timed) = (Cause::Loss, None);
        }
        again
    }

    /// Returns false if no retry is left.
    pub(super) fn spend_retry(&mut self, attributes: &Attributes) -> bool {
        self.retries_spent = self.retries_spent.saturating_add(1);
        self.retries_spent <= attributes.retry_count
    }

    /// Waits until `resume_at` for a receiver that was not ready. Returns false if no retry is left.
    pub(super) fn pause(&mut self, resume_at: Nanos, attributes: &Attributes) -> bool {
        self.begin_probing(Cause::NotReady);
        self.resume_at = Some(resume_at);
        // The peer is alive, and the next silence is a new one.
        (self.retries_spent, self.backoff) = (0, 0);
        self.timeout_at = None;
        self.rnr_retries_spent = self.rnr_retries_spent.saturating_add(1);
        attributes.rnr_retry == RETRY_FOREVER || self.rnr_retries_spent <= attributes.rnr_retry
    }

    fn begin_probing(&mut self, cause: Cause) {
        self.cause = cause;
        (self.probing, self.rewound) = (true, true);
        (self.timed, self.probe_at, self.calm) = (None, None, 0);
    }

    /// Takes the timer that has run out by `now`. The caller then sends the oldest packet again.
    pub(super) fn expire(&mut self, now: Nanos) -> Option<Expiry> {
        self.resume_at.take_if(|at| *at <= now);
        let expiry = if self.timeout_at.take_if(|at| *at <= now).is_some() {
            Expiry::Timeout
        } else {
            self.probe_at.filter(|at| *at <= now)?;
            // Kept until a packet is timed again, in case the path has become slower (Karn).
            self.backoff = self.backoff.saturating_add(1).min(MAX_BACKOFF);
            Expiry::Probe
        };
        self.begin_probing(match expiry {
            Expiry::Probe => Cause::Probe,
            Expiry::Timeout => Cause::Timeout,
        });
        Some(expiry)
    }

    fn least_silence(&self) -> Nanos {
        let steps = Nanos::from(self.calm / CALM_PACKETS).saturating_add(1);
        MIN_PROBE.saturating_mul(steps).min(CALM_PROBE)
    }

    /// Starts the timers that `flight` needs, and returns the earliest.
    pub(super) fn arm(
        &mut self,
        now: Nanos,
        attributes: &Attributes,
        flight: Flight,
        just_sent: bool,
    ) -> Option<Nanos> {
        let timeout = ack_timeout(attributes.timeout);
        let Some(timeout) = timeout.filter(|_| flight != Flight::Empty && !self.is_paused()) else {
            (self.probe_at, self.timeout_at) = (None, None);
            return self.resume_at;
        };
        if flight == Flight::Asked && self.timeout_at.is_none() {
            self.timeout_at = Some(now.saturating_add(timeout.saturating_mul(TIMEOUT_STRETCH)));
        }
        if just_sent || self.probe_at.is_none() {
            let patience = self
                .round_trip
                .patience()
                .max(self.least_silence())
                .saturating_mul(1u64.wrapping_shl(self.backoff));
            // Packets that asked for nothing are answered only to a probe, so one always goes out.
            let wanted = patience < timeout || !self.probing || flight == Flight::Unasked;
            self.probe_at = wanted.then(|| now.saturating_add(patience.min(timeout)));
        }
        match (self.probe_at, self.timeout_at) {
            (Some(probe), Some(timeout)) => Some(probe.min(timeout)),
            (probe, timeout) => probe.or(timeout),
        }
    }
}
