// SPDX-License-Identifier: GPL-2.0

//! Which CPU a pipeline runs on.
//!
//! Short exchanges are fastest where their trigger happens. But over veth or loopback a packet
//! arrives on the CPU that sent it, so one CPU would do the work of both ends. Four kinds of
//! traffic are therefore spread:
//!
//! - Bulk: the sending half stays on the CPU that posts, and the receiving half moves off the CPU
//!   that packets arrive on.
//! - Bulk WRITEs under loss: the sending half moves off the CPU that posts. Its runs are short, and
//!   with two CPUs their packets then go to one that is awake, though no process waits for them.
//! - Bulk on several queue pairs: their sending halves are shared out among the CPUs. Packets that
//!   arrive on several CPUs are spread already, and stay where they are.
//! - A stream of short requests: the sending half moves off the CPU that posts and polls the ring,
//!   so that requests leave in batches and most doorbells are not needed.
//!
//! All of this is advice. Order and exclusion come from the backlogs and the pipelines' locks.

use kernel::sync::atomic::Full;

use crate::os::cpu::Cpu;
use crate::os::racy::{smp_mb, Racy};
use crate::roce::number::Qpn;
use crate::roce::time::Nanos;

/// From this many bytes on, the work outweighs the interrupt that moves it.
pub(super) const BULK: usize = 24_000;
/// A stream is this many runs in a row that found new requests, each of at most this length, and
/// each at most this long after the one before.
const STREAM_RUNS: u8 = 8;
const STREAM_LEN: u32 = 1024;
const STREAM_GAP: Nanos = 1_000_000;
/// Polling ends this long after the last request was found: about what waking a CPU costs.
const POLL_TIME: Nanos = 100_000;

/// Tells whether turns have lately been taken by several members, or by one alone.
pub(crate) struct Crowd {
    last: Racy<u32>,
    score: Racy<u32>,
}

impl Crowd {
    /// A change of member adds this much to the score, and a repeat takes one off.
    const CHANGE: u32 = 8;

    pub(crate) fn new() -> Self {
        Self {
            last: Racy::new(0),
            score: Racy::new(0),
        }
    }

    /// Notes a turn of `member`, and returns whether it has company. One change is no crowd.
    fn joins(&self, member: u32) -> bool {
        let score = if self.last.load() == member {
            self.score.load().saturating_sub(1)
        } else {
            self.last.store(member);
            self.score
                .load()
                .saturating_add(Self::CHANGE)
                .min(16 * Self::CHANGE)
        };
        self.score.store(score);
        score > 2 * Self::CHANGE
    }
}

/// The CPU for one of several queue pairs that send bulk. The CPU that posts has the process to run
/// too, so every third queue pair avoids it.
fn share_out(qp: Qpn, posting: Cpu) -> Option<Cpu> {
    match qp.get() % 3 {
        0 => posting.other(qp.get()),
        _ => Cpu::any(qp.get()),
    }
}

/// What a doorbell should do.
pub(super) enum Doorbell {
    Here,
    On(Cpu),
    /// The pipeline is polling, and will see the new requests.
    Noticed,
}

/// What is known about a queue pair's traffic without taking a pipeline's lock.
pub(crate) struct Placement {
    posting_cpu: Racy<u32>,
    arrival_cpu: Racy<u32>,
    bulk: Racy<bool>,
    /// Other queue pairs of the device are sending bulk too.
    crowded: Racy<bool>,
    lossy_writes: Racy<bool>,
    /// Even short batches are likely parts of long messages, and worth moving.
    bulk_expected: Racy<bool>,
    streaming: Racy<bool>,
    polling: Racy<bool>,
    /// The peer has sent a request, so this end may be waiting for each answer.
    peer_spoke: Racy<bool>,
}

impl Placement {
    pub(super) fn new() -> Self {
        Self {
            posting_cpu: Racy::new(0),
            arrival_cpu: Racy::new(0),
            bulk: Racy::new(false),
            crowded: Racy::new(false),
            lossy_writes: Racy::new(false),
            bulk_expected: Racy::new(false),
            streaming: Racy::new(false),
            polling: Racy::new(false),
            peer_spoke: Racy::new(false),
        }
    }

    pub(super) fn posted_here(&self) {
        self.posting_cpu.store(Cpu::current().0);
    }

    pub(super) fn doorbell(&self, qp: Qpn) -> Doorbell {
        let here = Cpu::current();
        let home = if self.crowded.load() {
            share_out(qp, here)
        } else if self.lossy_writes.load() {
            here.other(qp.get())
        } else {
            None
        };
        self.posting_cpu.store(home.unwrap_or(here).0);
        if let Some(home) = home {
            return if home == here {
                Doorbell::Here
            } else {
                Doorbell::On(home)
            };
        }
        if !self.streaming.load() {
            return Doorbell::Here;
        }
        // Pairs with `set_polling`: either this sees the polling end, or its last look sees the post.
        smp_mb(Full);
        if self.polling.load() {
            return Doorbell::Noticed;
        }
        here.other(qp.get()).map_or(Doorbell::Here, Doorbell::On)
    }

    fn set_polling(&self, polling: bool) {
        self.polling.store(polling);
        smp_mb(Full);
    }

    /// Notes a run that found new requests, which are `bulk` or not. `senders` is the device's.
    pub(super) fn note_requests(&self, qp: Qpn, bulk: bool, senders: &Crowd) {
        self.crowded.store(bulk && senders.joins(qp.get()));
    }

    /// Notes whether bulk WRITEs are meeting loss, and returns the other CPU to go on with them on.
    pub(super) fn note_lossy_writes(&self, lossy: bool) -> Option<Cpu> {
        self.lossy_writes.store(lossy);
        lossy.then(|| self.for_responses()).flatten()
    }

    pub(super) fn set_bulk(&self, bulk: bool) {
        self.bulk.store(bulk);
    }

    pub(super) fn expect_bulk(&self, bulk: bool) {
        self.bulk_expected.store(bulk);
    }

    /// The CPU that responses should go to, if it is not this one.
    pub(super) fn for_responses(&self) -> Option<Cpu> {
        let home = self.bulk.load().then(|| Cpu(self.posting_cpu.load()));
        home.filter(|&home| home != Cpu::current())
    }

    /// The CPU that `len` bytes of requests should go to, if it is not this one.
    pub(super) fn for_requests(&self, qp: Qpn, len: usize, arrivals: &Crowd) -> Option<Cpu> {
        let here = Cpu::current();
        self.arrival_cpu.store(here.0);
        self.peer_spoke.store(true);
        // A long message starts with a short batch, and without GRO it has nothing else.
        let bulk = len >= BULK || self.bulk_expected.load();
        (bulk && !arrivals.joins(here.0))
            .then(|| here.other(qp.get()))
            .flatten()
    }

    /// Another CPU, if requests arrive on this one.
    pub(super) fn away_from_arrivals(&self, qp: Qpn, arrivals: &Crowd) -> Option<Cpu> {
        let here = Cpu::current();
        (here.0 == self.arrival_cpu.load() && !arrivals.joins(here.0))
            .then(|| here.other(qp.get()))
            .flatten()
    }

    fn is_off_posting_cpu(&self) -> bool {
        Cpu::current().0 != self.posting_cpu.load()
    }
}

/// How the owner of a queue pair has been posting. It belongs to the send pipeline.
#[derive(Default)]
pub(super) struct Habit {
    runs: u8,
    last_post: Nanos,
    polling: bool,
}

impl Habit {
    /// Notes a run that found new requests. `ahead` says that the owner posted them without having
    /// seen the earlier ones complete; an owner who waits for each must not be delayed.
    pub(super) fn note_posts(
        &mut self,
        placement: &Placement,
        now: Nanos,
        longest: u32,
        ahead: bool,
    ) {
        let gap = now.saturating_sub(core::mem::replace(&mut self.last_post, now));
        self.runs = if gap > STREAM_GAP || longest > STREAM_LEN || placement.peer_spoke.load() {
            0
        } else if ahead {
            self.runs.saturating_add(1).min(2 * STREAM_RUNS)
        } else {
            self.runs.saturating_sub(2)
        };
        placement.peer_spoke.store(false);
        placement.streaming.store(self.runs >= STREAM_RUNS);
    }

    /// Decides whether to go on polling, and tells the doorbell and `announce` of a change.
    ///
    /// Returns whether to look at the ring again unasked.
    pub(super) fn settle(
        &mut self,
        placement: &Placement,
        now: Nanos,
        ready: bool,
        announce: impl FnOnce(bool),
    ) -> bool {
        let polling = ready
            && self.runs >= STREAM_RUNS
            && now.saturating_sub(self.last_post) <= POLL_TIME
            && placement.is_off_posting_cpu();
        let was_polling = core::mem::replace(&mut self.polling, polling);
        if polling != was_polling {
            announce(polling);
            placement.set_polling(polling);
        }
        // The run after the last that polls finds what was posted without a doorbell meanwhile.
        polling || was_polling
    }
}
