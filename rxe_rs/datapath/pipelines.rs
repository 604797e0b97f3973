// SPDX-License-Identifier: GPL-2.0

//! The two pipelines of a queue pair: when and where they run, and the state that they share.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};

use super::demux::Dispatch;
use super::{packets, ReceiveSide, SendSide};
use crate::os::bottom_half::{new_spinlock_bh, raise_promptly, SpinLockBh};
use crate::os::ib::QpHandle;
use crate::os::loan::{Loan, Owner};
use crate::os::net::{DatagramQueue, Datagrams};
use crate::os::tasklet::Tasklet;
use crate::os::{c, now};
use crate::roce::counter::Counter;
use crate::roce::number::Qpn;
use crate::roce::opcode::Transport;
use crate::roce::qp::{Event, Next, State};
use crate::roce::time::Nanos;
use crate::verbs::cq::{Origin, Overflow};
use crate::verbs::device::Device;

/// One run takes at most this many batches, and sends at most this many packets.
const BATCH_BUDGET: usize = 16;
const PACKET_BUDGET: u32 = 64;
/// The memory that may wait in one pipeline's backlog: a few full windows.
const MAX_BACKLOG: usize = 4 << 20;
/// While a namespace has this much memory on its way out, its pipelines slow to a trickle. They do
/// not stop, because the memory may be waiting for somebody else's unreachable neighbour.
const MAX_IN_FLIGHT: usize = 2 << 20;
const CONGESTED_BUDGET: u32 = 4;
const CONGESTION_WAIT: Nanos = 100_000;

/// One half of a queue pair, as its pipeline drives it.
pub(super) trait Side {
    /// Takes `batches`, sends up to `budget` packets, and says when to run again.
    fn run(
        &mut self,
        qp: &Pipelines,
        batches: impl Iterator<Item = Datagrams>,
        budget: u32,
    ) -> Next;
}

/// A half, and the time that its timer is set to.
pub(super) struct Driven<S> {
    /// An XRC queue pair has only one half.
    side: Option<S>,
    timer: Option<Nanos>,
}

#[pin_data]
struct Pipeline<S> {
    #[pin]
    driven: SpinLockBh<Driven<S>>,
    /// Packets that arrived while the pipeline was busy.
    #[pin]
    backlog: DatagramQueue,
    #[pin]
    tasklet: Tasklet<Pipelines>,
}

impl<S: Side + Unpin> Pipeline<S> {
    /// Runs now if idle, and otherwise soon. Returns whether it ran.
    fn run_or_schedule(
        &self,
        qp: &Pipelines,
        batch: Option<Datagrams>,
        dispatch: Dispatch,
    ) -> bool {
        if dispatch == Dispatch::Direct {
            // A batch must not overtake those that wait.
            if let Some(mut driven) = self
                .driven
                .try_lock()
                .filter(|_| batch.is_none() || self.backlog.is_empty())
            {
                self.run(qp, &mut driven, batch, false);
                return true;
            }
        }
        if let Some(Err(refused)) = batch.map(|batch| self.backlog.push(batch, MAX_BACKLOG)) {
            qp.device
                .count(Counter::DropBacklog, packets::count(&refused));
        }
        raise_promptly(|| self.tasklet.schedule());
        false
    }

    fn run_on_tasklet(&self, qp: &Pipelines) {
        self.run(qp, &mut self.driven.lock(), None, true);
    }

    fn run(
        &self,
        qp: &Pipelines,
        driven: &mut Driven<S>,
        mut first: Option<Datagrams>,
        timer_may_have_fired: bool,
    ) {
        let batches =
            core::iter::from_fn(|| first.take().or_else(|| self.backlog.pop())).take(BATCH_BUDGET);
        let congested = qp.device.sockets.bytes_in_flight() >= MAX_IN_FLIGHT;
        let next = match &mut driven.side {
            Some(side) => side.run(
                qp,
                batches,
                if congested {
                    CONGESTED_BUDGET
                } else {
                    PACKET_BUDGET
                },
            ),
            None => {
                batches
                    .for_each(|batch| packets::refuse(&qp.device, &batch, Counter::DropBadOpcode));
                Next::Idle
            }
        };
        if (next == Next::Soon && !congested) || !self.backlog.is_empty() {
            self.tasklet.schedule();
        }
        if timer_may_have_fired && driven.timer.is_some() {
            let now = now();
            driven.timer.take_if(|timer| *timer <= now);
        }
        let wanted = match next {
            Next::At(time) => time,
            Next::Soon if congested => now().saturating_add(CONGESTION_WAIT),
            _ => return,
        };
        // Deadlines mostly move later. Then the timer is left to fire early, and is set again.
        if driven.timer.is_none_or(|timer| wanted < timer) {
            driven.timer = Some(wanted);
            self.tasklet.schedule_at(wanted);
        }
    }
}

/// Both halves of a queue pair, while neither pipeline runs.
pub(crate) struct Halves<'a> {
    pub(crate) send: &'a mut Option<SendSide>,
    pub(crate) receive: &'a mut Option<ReceiveSide>,
}

impl Halves<'_> {
    /// Whether a send request has started and not finished.
    pub(crate) fn is_sending(&self) -> bool {
        self.send.as_ref().is_some_and(|side| side.sender.is_busy())
    }

    /// Forgets all work and the peer.
    pub(crate) fn reset(&mut self) {
        self.send.iter_mut().for_each(SendSide::reset);
        self.receive.iter_mut().for_each(ReceiveSide::reset);
    }
}

/// The part of a queue pair that packets reach.
#[pin_data]
pub(crate) struct Pipelines {
    pub(crate) device: Arc<Device>,
    pub(crate) number: Qpn,
    pub(crate) transport: Transport,
    /// A [`State`]. A pipeline may change it to an error; any other change holds both their locks.
    state: Atomic<u32>,
    #[pin]
    send: Pipeline<SendSide>,
    #[pin]
    receive: Pipeline<ReceiveSide>,
    /// A bit for each [`Event`] that is due.
    #[pin]
    events: SpinLockIrq<u8>,
    /// Calls the event handler, with no lock held.
    #[pin]
    notifier: Tasklet<Pipelines>,
    handle: Loan<QpHandle>,
}

/// Makes a [`Pipeline`]. Each use has its own lock class, which lockdep needs for the nesting.
macro_rules! new_pipeline {
    ($side:expr, $field:ident) => {
        pin_init!(Pipeline {
            driven <- new_spinlock_bh!(Driven { side: $side, timer: None }),
            backlog <- DatagramQueue::new(),
            tasklet <- Tasklet::new(|qp: &Pipelines| qp.$field.run_on_tasklet(qp)),
        })
    };
}

impl Pipelines {
    /// The result must be stopped before it is dropped.
    pub(crate) fn start(
        device: &Arc<Device>,
        number: Qpn,
        transport: Transport,
        handle: Loan<QpHandle>,
        send: Option<SendSide>,
        receive: Option<ReceiveSide>,
    ) -> Result<Owner<Self>> {
        let this = Owner::new(pin_init!(Self {
            device: device.clone(),
            number,
            transport,
            state: Atomic::new(State::Reset as u32),
            send <- new_pipeline!(send, send),
            receive <- new_pipeline!(receive, receive),
            events <- new_spinlock_irq!(0),
            notifier <- Tasklet::new(Self::notify),
            handle,
        }))?;
        this.tasklets()
            .iter()
            .for_each(|tasklet| tasklet.start(this.lend()));
        Ok(this)
    }

    /// Ends all deferred work. Sleeps.
    pub(crate) fn stop(&self) {
        self.tasklets().iter().for_each(|tasklet| tasklet.stop());
    }

    fn tasklets(&self) -> [&Tasklet<Self>; 3] {
        [&self.send.tasklet, &self.receive.tasklet, &self.notifier]
    }

    pub(crate) fn state(&self) -> State {
        State::from_code(self.state.load(Relaxed)).unwrap_or(State::Error)
    }

    /// Calls `look` while neither pipeline runs.
    pub(crate) fn inspect<R>(&self, look: impl FnOnce(State, &mut Halves<'_>) -> R) -> R {
        let mut send = self.send.driven.lock();
        let mut receive = self.receive.driven.lock();
        look(
            self.state(),
            &mut Halves {
                send: &mut send.side,
                receive: &mut receive.side,
            },
        )
    }

    /// Like [`Self::inspect`], and then enters the state that `change` returns.
    pub(crate) fn reconfigure(
        &self,
        change: impl FnOnce(State, &mut Halves<'_>) -> Result<State>,
    ) -> Result {
        self.inspect(|from, halves| {
            let to = change(from, halves)?;
            self.state.xchg(to as u32, Full);
            if to == State::Reset {
                // With these gone, nothing from before the reset is left: deadlines are in the halves.
                self.send.backlog.clear();
                self.receive.backlog.clear();
            } else if to.accepts_sends() {
                self.send.tasklet.schedule();
                self.receive.tasklet.schedule();
            }
            Ok(())
        })
    }

    /// A process has posted sends.
    pub(crate) fn ring_doorbell(&self) -> Result {
        let state = self.state();
        if !state.accepts_sends() {
            // The process is told that the post failed, so its requests must not run later.
            return self.inspect(|state, halves| {
                if !state.accepts_sends() {
                    halves.send.iter_mut().for_each(|side| side.queue.clear());
                    return Err(EINVAL);
                }
                self.send.tasklet.schedule();
                Ok(())
            });
        }
        self.send.run_or_schedule(self, None, Dispatch::Direct);
        if state == State::Error {
            // Posting a receive rings no doorbell, so this is the chance to flush late ones.
            self.schedule_receive();
        }
        Ok(())
    }

    /// May be called in any context.
    pub(crate) fn schedule_send(&self) {
        raise_promptly(|| self.send.tasklet.schedule());
    }

    /// May be called in any context.
    pub(crate) fn schedule_receive(&self) {
        raise_promptly(|| self.receive.tasklet.schedule());
    }

    pub(super) fn take_responses(&self, batch: Datagrams, dispatch: Dispatch) {
        if !self.send.run_or_schedule(self, Some(batch), dispatch) {
            self.device.count(Counter::AckDeferred, 1);
        }
    }

    pub(super) fn take_requests(&self, batch: Datagrams, dispatch: Dispatch) {
        self.receive.run_or_schedule(self, Some(batch), dispatch);
    }

    fn raise(&self, event: Event) {
        *self.events.lock() |= 1u8.wrapping_shl(event as u32);
        self.notifier.schedule();
    }

    fn notify(&self) {
        const EVENTS: [(Event, c::ib_event_type); 6] = [
            (Event::Established, c::IB_EVENT_COMM_EST),
            (Event::Drained, c::IB_EVENT_SQ_DRAINED),
            (Event::InvalidRequest, c::IB_EVENT_QP_REQ_ERR),
            (Event::AccessViolation, c::IB_EVENT_QP_ACCESS_ERR),
            (Event::Fatal, c::IB_EVENT_QP_FATAL),
            (Event::LastReceiveReached, c::IB_EVENT_QP_LAST_WQE_REACHED),
        ];
        let due = core::mem::take(&mut *self.events.lock());
        for (event, code) in EVENTS {
            if due.wrapping_shr(event as u32) & 1 != 0 {
                self.handle.raise(code);
            }
        }
    }
}

/// A pipeline's view of its queue pair during one run.
pub(super) struct Run<'a> {
    pub(super) qp: &'a Pipelines,
    /// If the other pipeline fails meanwhile, it schedules this one again.
    pub(super) state: State,
}

impl<'a> Run<'a> {
    pub(super) fn new(qp: &'a Pipelines) -> Self {
        Self {
            qp,
            state: qp.state(),
        }
    }

    pub(super) fn origin(&self) -> Origin {
        Origin {
            number: self.qp.number,
            token: self.qp.handle.token(),
        }
    }

    pub(super) fn enter(&mut self, state: State) {
        // A send error must not replace the error that the other pipeline has just entered.
        if state == State::Error {
            self.qp.state.xchg(state as u32, Full);
        } else {
            let _ = self.qp.state.cmpxchg(self.state as u32, state as u32, Full);
        }
        self.state = self.qp.state();
        self.qp.send.tasklet.schedule();
        self.qp.receive.tasklet.schedule();
    }

    pub(super) fn raise(&self, event: Event) {
        self.qp.raise(event);
    }

    /// A completion that finds no room ends its queue pair (11.6.3.2).
    pub(super) fn completed(&mut self, result: Result<(), Overflow>) {
        if result.is_err() && self.state != State::Error {
            self.enter(State::Error);
            self.raise(Event::Fatal);
        }
    }
}

/// Implements the core's `Host` for a struct with a [`Run`] named `run`.
macro_rules! impl_host {
    ($host:ty) => {
        impl $crate::roce::qp::Host for $host {
            fn state(&self) -> $crate::roce::qp::State {
                self.run.state
            }

            fn enter(&mut self, state: $crate::roce::qp::State) {
                self.run.enter(state);
            }

            fn raise(&mut self, event: $crate::roce::qp::Event) {
                self.run.raise(event);
            }

            fn count(&mut self, counter: $crate::roce::counter::Counter) {
                self.run.qp.device.count(counter, 1);
            }
        }
    };
}
pub(super) use impl_host;
