// SPDX-License-Identifier: GPL-2.0

//! When to send again, how much to have in flight, and when to give up.
//!
//! The specification recovers a lost NAK or a lost retransmission only by the ACK timeout, which
//! is thousands of round trips long. So a queue pair that has lost packets lately sends its oldest
//! one again as a *probe*, after about one measured round trip of silence. Elsewhere silence more
//! likely means a busy peer, which repeats would make busier. Probes back off, spend no retry and
//! never fail a queue pair; the ACK timeout alone decides that a peer is dead.

use super::super::loss::Losses;
use super::super::qp::{Attributes, RETRY_FOREVER};
use super::super::time::{ack_timeout, Nanos};

/// The bounds of the congestion window, in packets. The least holds two READs of 16 packets, so that
/// the second's response shows when the end of the first is lost.
const MIN_WINDOW: u32 = 32;
const MAX_WINDOW: u32 = 256;
/// The window grows by one packet for this many acknowledged.
const GROWTH_DIVISOR: u32 = 4;

/// Probes stop when this many packets have been acknowledged since the last sign of loss.
const PROBED_PACKETS: u32 = 16_384;
/// The least silence before a probe.
const MIN_PROBE: Nanos = 1_000_000;
/// The least silence grows by `MIN_PROBE` for this many packets that needed no probe, up to
/// `CALM_PROBE`. Setting the timer costs time too, so it rests where probes are rare.
const CALM_PACKETS: u32 = 512;
const CALM_PROBE: Nanos = 10_000_000;
const MAX_BACKOFF: u32 = 16;
/// A reply that is lost more often than this in a row is left to the probes, which back off.
const MAX_PROMPT_REPEATS: u8 = 3;

/// A timeout may take up to four times its nominal value (9.7.6.1.3). That spares a peer that
/// is merely short of CPU time, and where losses are common, probes do the recovering.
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

    fn pto(self) -> Nanos {
        self.mean.saturating_add(self.deviation.saturating_mul(4))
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
    RnrNak,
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
    /// What is left of `PROBED_PACKETS`.
    probed_packets: u32,
    /// The probes since the last progress, less the RNR NAKs that they may have drawn.
    open_probes: u8,
    backoff: u32,
    /// The packets acknowledged since the last probe.
    calm: u32,
    round_trip: RoundTrip,
    /// The packet being timed, and when it left.
    timed: Option<(u64, Nanos)>,
    probe_at: Option<Nanos>,
    timeout_at: Option<Nanos>,
    /// When the latest timeout ran out, unless there was progress since.
    timed_out_at: Option<Nanos>,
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

    /// Notes that `packet` left for the first time.
    pub(super) fn time(&mut self, packet: u64, now: Nanos) {
        self.timed.get_or_insert((packet, now));
    }

    /// Like [`Self::time`], for a packet that was sent before.
    ///
    /// Its response is ambiguous unless the earlier copy is known to be lost (Karn). Even then it is
    /// timed only for want of others: at first, and within a long READ.
    pub(super) fn time_again(&mut self, packet: u64, now: Nanos, long_read: bool) {
        if self.cause == Cause::Loss && (self.round_trip.mean == 0 || long_read) {
            self.time(packet, now);
        }
    }

    /// Notes that `packets` more were acknowledged, up to `acked`, and `left` have not been.
    pub(super) fn progress(&mut self, now: Nanos, packets: u64, acked: u64, left: u64) {
        if let Some((_, left_at)) = self.timed.take_if(|(packet, _)| *packet < acked) {
            self.round_trip.add(now.saturating_sub(left_at));
            self.backoff = 0;
        }
        self.probed_packets = self.probed_packets.saturating_sub(packets as u32);
        // A timeout is a sign of loss only if its retry is answered at once. Else the peer was slow.
        let at_once = self.round_trip.pto().max(CALM_PROBE);
        let since_timeout = self.timed_out_at.take().map(|at| now.saturating_sub(at));
        if since_timeout.is_some_and(|wait| wait <= at_once) {
            self.probed_packets = PROBED_PACKETS;
        }
        self.deficit = self.deficit.saturating_sub(packets as u32);
        self.calm = self.calm.saturating_add(packets as u32);
        self.losses.note_progress(packets as u32);
        if core::mem::take(&mut self.probing) && left > 0 {
            self.halve_window();
        }
        (self.rewound, self.overtaker, self.prompt_repeats) = (false, None, 0);
        (self.retries_spent, self.rnr_retries_spent, self.open_probes) = (0, 0, 0);
        (self.probe_at, self.timeout_at, self.resume_at) = (None, None, None);
    }

    /// Notes a sign of loss. Returns false if it is old news: the requester went back already.
    pub(super) fn loss(&mut self) -> bool {
        if self.rewound {
            return false;
        }
        (self.cause, self.probed_packets) = (Cause::Loss, PROBED_PACKETS);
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
        let drawn_by_probe = self.open_probes > 0;
        self.open_probes = self.open_probes.saturating_sub(1);
        if self.is_paused() {
            return true;
        }
        self.begin_probing(Cause::RnrNak);
        self.resume_at = Some(resume_at);
        // The peer is alive, and the next silence is a new one.
        (self.retries_spent, self.backoff) = (0, 0);
        (self.timeout_at, self.timed_out_at) = (None, None);
        if !drawn_by_probe {
            self.rnr_retries_spent = self.rnr_retries_spent.saturating_add(1);
        }
        attributes.rnr_retry == RETRY_FOREVER || self.rnr_retries_spent <= attributes.rnr_retry
    }

    fn begin_probing(&mut self, cause: Cause) {
        self.cause = cause;
        (self.probing, self.rewound) = (true, true);
        (self.timed, self.probe_at, self.calm) = (None, None, 0);
    }

    /// Goes on as if the probe had not been due.
    pub(super) fn abandon_probe(&mut self) {
        (self.probing, self.rewound) = (false, false);
    }

    /// Takes the timer that has run out by `now`. The caller then sends the oldest packet again.
    pub(super) fn expire(&mut self, now: Nanos) -> Option<Expiry> {
        self.resume_at.take_if(|at| *at <= now);
        let expiry = if self.timeout_at.take_if(|at| *at <= now).is_some() {
            self.timed_out_at = Some(now);
            Expiry::Timeout
        } else {
            self.probe_at.filter(|at| *at <= now)?;
            // Kept until a packet is timed again, in case the path has become slower (Karn).
            self.backoff = self.backoff.saturating_add(1).min(MAX_BACKOFF);
            self.open_probes = self.open_probes.saturating_add(1);
            Expiry::Probe
        };
        self.begin_probing(match expiry {
            Expiry::Probe => Cause::Probe,
            Expiry::Timeout => Cause::Timeout,
        });
        Some(expiry)
    }

    /// The silence before the next probe, if there is to be one.
    fn silence(&self, attributes: &Attributes) -> Option<Nanos> {
        if self.probed_packets == 0 || self.round_trip.mean == 0 || attributes.retry_count == 0 {
            return None;
        }
        let steps = Nanos::from(self.calm / CALM_PACKETS).saturating_add(1);
        let least = MIN_PROBE.saturating_mul(steps).min(CALM_PROBE);
        let pto = self.round_trip.pto().max(least);
        Some(pto.saturating_mul(1u64.wrapping_shl(self.backoff)))
    }

    /// Starts the timers if the requester is `awaiting` a response, and returns the earliest.
    pub(super) fn arm(
        &mut self,
        now: Nanos,
        attributes: &Attributes,
        awaiting: bool,
        just_sent: bool,
    ) -> Option<Nanos> {
        let timeout = ack_timeout(attributes.timeout);
        let Some(timeout) = timeout.filter(|_| awaiting && !self.is_paused()) else {
            (self.probe_at, self.timeout_at) = (None, None);
            return self.resume_at;
        };
        let timeout_at = *self
            .timeout_at
            .get_or_insert(now.saturating_add(timeout.saturating_mul(TIMEOUT_STRETCH)));
        if just_sent || self.probe_at.is_none() {
            self.probe_at = self
                .silence(attributes)
                .filter(|&silence| silence < timeout)
                .map(|silence| now.saturating_add(silence));
        }
        Some(self.probe_at.map_or(timeout_at, |at| at.min(timeout_at)))
    }
}
