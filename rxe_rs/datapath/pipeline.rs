// SPDX-License-Identifier: GPL-2.0

//! Drives one half of a queue pair: its backlog, its budget and its timer.

use core::ops::DerefMut;

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full};

use super::demux::Dispatch;
use super::inbox::Inbox;
use super::{packets, Pipelines};
use crate::os::bottom_half::{input_queue_len, raise_promptly, reception_is_pending, SpinLockBh};
use crate::os::cpu::Cpu;
use crate::os::net::{DatagramQueue, Datagrams};
use crate::os::now;
use crate::os::racy::{peek, smp_mb, Racy};
use crate::os::tasklet::Tasklet;
use crate::roce::counter::Counter;
use crate::roce::qp::{Next, State};
use crate::roce::time::Nanos;
use crate::verbs::device::Device;
use crate::verbs::paging::Fault;

/// One run sends at most this many packets, and takes no further batch after as many.
pub(super) const PACKET_BUDGET: u32 = 64;

/// The memory that may wait in one backlog, a few full windows, and in all of a device's.
const MAX_BACKLOG: usize = 4 << 20;
const MAX_DEVICE_BACKLOG: usize = 64 << 20;
/// With this much waiting, other CPUs are not keeping up, and batches are no longer passed to them.
const MAX_PASSED_ON: usize = 2 << 20;

/// While a namespace has this much memory on its way out, its pipelines slow to a trickle. They do
/// not stop, because the memory may be waiting for somebody else's unreachable neighbour.
const MAX_IN_FLIGHT: usize = 4 << 20;
const CONGESTED_BUDGET: u32 = 4;
/// The pause after such a run, or after one that was short of memory.
pub(super) const BACK_OFF: Nanos = 100_000;

/// Each time that a tasklet gives way, it puts up with this much more memory on its way out.
const PATIENCE_STEP: usize = 64 << 10;
/// What an skb in the input queue counts for at least: a short one takes a place there too.
const QUEUED_WEIGHT: usize = 16 << 10;
/// At most this many count. They may be others' traffic, in a queue of any length.
const MAX_QUEUED: usize = 1024;

const IDLE: u32 = u32::MAX;

/// When a half wants to run again and, if that is soon, on which other CPU.
pub(super) struct Wish {
    pub(super) next: Next,
    pub(super) cpu: Option<Cpu>,
    /// The half can go on only once this is resolved.
    pub(super) fault: Option<Fault>,
}

/// One half of a queue pair, as its pipeline drives it.
pub(super) trait Side {
    /// Takes packets, and sends up to `budget`. For `hopeless`, see [`Pipeline::hopeless`].
    fn run(&mut self, qp: &Pipelines, inbox: Inbox<'_>, hopeless: u64, budget: u32) -> Wish;
}

/// A half, and the time that its timer is set to.
pub(super) struct Driven<S> {
    /// An XRC queue pair has only one half.
    pub(super) side: Option<S>,
    /// See [`Inbox::first`].
    first: Option<Datagrams>,
    timer: Option<Nanos>,
}

impl<S> Driven<S> {
    pub(super) fn new(side: Option<S>) -> Self {
        Self {
            side,
            first: None,
            timer: None,
        }
    }
}

#[pin_data]
pub(super) struct Pipeline<S> {
    #[pin]
    pub(super) driven: SpinLockBh<Driven<S>>,
    /// Packets that arrived while the pipeline was busy, or that are meant for another CPU.
    #[pin]
    pub(super) backlog: DatagramQueue,
    #[pin]
    pub(super) tasklet: Tasklet<Pipelines>,
    /// The CPU of the run in progress, or [`IDLE`].
    running_on: Racy<u32>,
    /// How often the tasklet has given way since its last run.
    given_way: Racy<u32>,
    /// The pager is resolving a fault, and will schedule a run when it has.
    pub(super) paging: Atomic<bool>,
    /// The identity of the last fault, if the pager could not resolve it.
    hopeless: Racy<u64>,
    /// Finds this pipeline in its queue pair.
    find: fn(&Pipelines) -> &Self,
}

impl<S: Side + Unpin + 'static> Pipeline<S> {
    /// The caller makes the lock, so that each of the two has its own class for lockdep.
    pub(super) fn new<L: PinInit<SpinLockBh<Driven<S>>>>(
        lock: L,
        device: &Device,
        find: fn(&Pipelines) -> &Self,
        run: fn(&Pipelines),
    ) -> impl PinInit<Self> + use<S, L> {
        let total = device.backlog.clone();
        pin_init!(Self { driven <- lock, backlog <- DatagramQueue::new(total), tasklet <- Tasklet::new(run), running_on: Racy::new(IDLE), given_way: Racy::new(0), paging: Atomic::new(false), hopeless: Racy::new(0), find })
    }

    /// Fails while a run is in progress, and while the tasklet waits for its turn.
    fn try_enter(&self) -> Option<impl DerefMut<Target = Driven<S>> + '_> {
        (self.given_way.load() == 0).then(|| self.driven.try_lock())?
    }

    /// Runs now if idle, and otherwise soon.
    pub(super) fn run_or_schedule(&self, qp: &Pipelines) {
        match self.try_enter() {
            Some(mut driven) => self.run(qp, &mut driven),
            None => raise_promptly(|| self.tasklet.schedule()),
        }
    }

    /// Takes a batch, on the CPU `elsewhere` if one is given. Returns whether it did so at once.
    pub(super) fn take(
        &self,
        qp: &Pipelines,
        batch: Datagrams,
        dispatch: Dispatch,
        elsewhere: Option<Cpu>,
    ) -> bool {
        let waiting = || peek(&qp.device.backlog);
        let elsewhere = elsewhere.filter(|_| waiting() < MAX_PASSED_ON);
        if dispatch == Dispatch::Direct && elsewhere.is_none() {
            // A batch must not overtake those that wait.
            if let Some(mut driven) = self
                .try_enter()
                .filter(|driven| driven.first.is_none() && self.backlog.is_empty())
            {
                driven.first = Some(batch);
                self.run(qp, &mut driven);
                return true;
            }
        }
        // An empty backlog always takes a batch, so that full ones cannot starve it.
        let limit = if waiting() < MAX_DEVICE_BACKLOG {
            MAX_BACKLOG
        } else {
            1
        };
        if let Err(refused) = self.backlog.push(batch, limit) {
            qp.tally()
                .count(Counter::DropBacklog, packets::count(&refused));
        }
        // Pairs with the end of `run`: either it sees the batch, or this sees that it has ended.
        smp_mb(Full);
        let running_on = self.running_on.load();
        if running_on == IDLE || elsewhere.is_some_and(|cpu| cpu.0 != running_on) {
            self.schedule(elsewhere);
        }
        false
    }

    fn schedule(&self, cpu: Option<Cpu>) {
        match cpu {
            Some(cpu) => self.tasklet.schedule_on(cpu),
            None => self.tasklet.schedule(),
        }
    }

    /// Whether the tasklet should go round again, so that this CPU receives packets first.
    ///
    /// All tasklets that are due run before any packet is received. Over veth, a dozen would push
    /// each other's pages out of the cache, and a thousand would overflow the CPU's input queue,
    /// always at the cost of the last. Whoever has waited longer gives way less, so none starves.
    fn gives_way(&self, qp: &Pipelines) -> bool {
        let times = self.given_way.load();
        let patience = (times as usize).saturating_mul(PATIENCE_STEP);
        let again = reception_is_pending() && {
            let own = qp.device.sockets.bytes_in_flight();
            let queued = input_queue_len().min(MAX_QUEUED);
            own > 0 && own.max(queued.saturating_mul(QUEUED_WEIGHT)) > patience
        };
        self.given_way
            .store(if again { times.saturating_add(1) } else { 0 });
        again
    }

    pub(super) fn run_on_tasklet(&self, qp: &Pipelines) {
        if self.gives_way(qp) {
            return self.tasklet.schedule();
        }
        let mut driven = self.driven.lock();
        if driven.timer.is_some_and(|timer| timer <= now()) {
            driven.timer = None;
        }
        self.run(qp, &mut driven);
    }

    /// Drops the packets that wait.
    pub(super) fn clear(&self, driven: &mut Driven<S>) {
        driven.first = None;
        self.backlog.clear();
        self.hopeless.store(0);
    }

    /// Has the pager resolve `fault` and then schedule a run. Returns false if memory is short.
    fn page_in(&self, qp: &Pipelines, fault: Fault) -> bool {
        // A queue pair that has left the table is being destroyed, and needs no more runs.
        let Some(loan) = qp.device.qps.get(qp.number.get()) else {
            return true;
        };
        let find = self.find;
        self.paging.xchg(true, Full);
        let spawned = qp.device.pager.try_spawn(GFP_ATOMIC, move || {
            let pipeline = find(&loan);
            pipeline
                .hopeless
                .store(fault.resolve().map_or(fault.identity(), |()| 0));
            pipeline.paging.xchg(false, Full);
            raise_promptly(|| pipeline.tasklet.schedule());
        });
        spawned
            .inspect_err(|_| _ = self.paging.xchg(false, Full))
            .is_ok()
    }

    fn run(&self, qp: &Pipelines, driven: &mut Driven<S>) {
        // Flushing touches no memory, so it need not wait for the pager.
        if peek(&self.paging) && qp.state() != State::Error {
            return;
        }
        self.running_on.store(Cpu::current().0);
        let inbox = Inbox {
            first: &mut driven.first,
            backlog: &self.backlog,
        };
        let congested = qp.device.sockets.bytes_in_flight() >= MAX_IN_FLIGHT;
        let budget = if congested {
            CONGESTED_BUDGET
        } else {
            PACKET_BUDGET
        };
        let hopeless = self.hopeless.load();
        let Wish { next, cpu, fault } = match &mut driven.side {
            Some(side) => side.run(qp, inbox, hopeless, budget),
            None => {
                inbox.for_each(
                    qp.tally(),
                    None,
                    packets::refusing(qp.tally(), Counter::DropBadOpcode),
                );
                Wish {
                    next: Next::Idle,
                    cpu: None,
                    fault: None,
                }
            }
        };
        self.running_on.store(IDLE);
        smp_mb(Full);
        if hopeless != 0 && next != Next::Soon {
            // The access has had its answer, and the next one may find the address mapped.
            self.hopeless.store(0);
        }
        let stalled = fault.is_some();
        if fault.is_some_and(|fault| self.page_in(qp, fault)) {
            return;
        }
        let backing_off = stalled || (next == Next::Soon && congested);
        if (next == Next::Soon && !backing_off) || (!self.backlog.is_empty() && !stalled) {
            self.schedule(cpu);
        }
        let wanted = match next {
            _ if backing_off => now().saturating_add(BACK_OFF),
            Next::At(time) => time,
            _ => return,
        };
        // Deadlines mostly move later. Then the timer is left to fire early, and is set again.
        if driven.timer.is_none_or(|timer| wanted < timer) {
            driven.timer = Some(wanted);
            self.tasklet.schedule_at(wanted);
        }
    }
}
