// SPDX-License-Identifier: GPL-2.0

//! Models of `datapath::send` and `datapath::receive`, which only note what they are given.

use std::mem::take;
use std::ops::ControlFlow;

use kernel::prelude::KBox;

use super::worker::{Half, Reschedule, Turn};
use super::QpEngine;
use crate::machine::spawn;
use crate::queue::ring::Consumer;
use crate::roce::qp::{Next, State};
use crate::roce::send::{Sender, Slot};
use crate::sched::placement::{Demand, LONG_MESSAGE};
use crate::sched::stream::Stream;

pub(super) struct SendQueue {
    pub(super) ring: Consumer,
}

pub(crate) struct SendHalf {
    pub(super) sender: Sender<Vec<Slot>>,
    pub(super) queue: SendQueue,
    pub(super) taken: u32,
    /// As the latest run saw it.
    pub(super) state: State,
    stream: Stream,
}

impl SendHalf {
    pub(super) fn new(ring: Consumer) -> Self {
        Self {
            sender: Sender::new(Vec::new()),
            queue: SendQueue { ring },
            taken: 0,
            state: State::Reset,
            stream: Stream::default(),
        }
    }

    pub(super) fn reset(&mut self) {
        self.queue.ring.clear();
    }
}

impl Half for SendHalf {
    fn run(&mut self, qp: &QpEngine, turn: Turn<'_>) -> Reschedule {
        self.state = qp.state();
        let posted = self.queue.ring.len();
        for _ in 0..posted {
            self.queue.ring.read();
            self.queue.ring.release();
        }
        self.taken += posted;
        if posted > 0 {
            self.stream.note_posts(turn.now, 0, true, false);
        }
        let announce = |polling| self.queue.ring.announce_polling(polling);
        let streams = self.stream.is_flowing(turn.now);
        let again = self.stream.poll(streams && turn.offloaded, announce);
        Reschedule {
            next: if again { Next::Soon } else { Next::Idle },
            demand: if streams {
                Demand::Aside
            } else {
                Demand::Light
            },
        }
    }
}

#[derive(Default)]
pub(crate) struct ReceiveHalf {
    /// The lengths of the batches so far.
    pub(super) taken: Vec<usize>,
    /// What the next batch does: find its page absent, or end the queue pair.
    pub(super) faults: bool,
    pub(super) fails: bool,
}

impl ReceiveHalf {
    pub(super) fn reset(&mut self) {}
}

impl Half for KBox<ReceiveHalf> {
    fn run(&mut self, qp: &QpEngine, turn: Turn<'_>) -> Reschedule {
        let mut demand = Demand::Light;
        turn.inbox.for_each(qp.stats(), None, |_, batch| {
            if take(&mut self.faults) {
                // The pager, whose page is there at once.
                let qp = qp.device.qps.get(qp.number.get()).unwrap();
                spawn(1, move || qp.schedule_receive());
                return ControlFlow::Break(());
            }
            if take(&mut self.fails) {
                qp.fail(qp.state(), State::Error);
            }
            if batch.0 >= LONG_MESSAGE as usize {
                demand = Demand::Aside;
            }
            self.taken.push(batch.0);
            ControlFlow::Continue(())
        });
        Reschedule {
            next: Next::Idle,
            demand,
        }
    }
}
