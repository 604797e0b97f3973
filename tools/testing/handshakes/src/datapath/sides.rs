// SPDX-License-Identifier: GPL-2.0

//! Models of `datapath::send` and `datapath::receive`, which only note what they are given.

use std::mem::take;
use std::ops::ControlFlow;

use super::inbox::Inbox;
use super::pipeline::{Side, Wish};
use super::placement::Habit;
use super::Pipelines;
use crate::os::now;
use crate::roce::qp::{Next, State};
use crate::roce::send::{Sender, Slot};
use crate::verbs::paging::Fault;
use crate::verbs::ring::Consumer;

pub(crate) struct SendSide {
    pub(super) sender: Sender<Vec<Slot>>,
    pub(super) queue: Consumer,
    pub(super) taken: u32,
    /// As the latest run saw it.
    pub(super) state: State,
    habit: Habit,
}

impl SendSide {
    pub(super) fn new(queue: Consumer) -> Self {
        Self {
            sender: Sender::new(Vec::new()),
            queue,
            taken: 0,
            state: State::Reset,
            habit: Habit::default(),
        }
    }

    pub(super) fn reset(&mut self) {
        self.queue.clear();
    }
}

impl Side for SendSide {
    fn run(&mut self, qp: &Pipelines, _: Inbox<'_>, _: u64, _: u32) -> Wish {
        let now = now();
        self.state = qp.state();
        let posted = self.queue.len();
        for _ in 0..posted {
            self.queue.read();
            self.queue.release();
        }
        self.taken += posted;
        if posted > 0 {
            self.habit.note_posts(&qp.placement, now, 0, true);
        }
        let announce = |polling| self.queue.announce_polling(polling);
        let again = self.habit.settle(
            &qp.placement,
            now,
            self.state == State::ReadyToSend,
            announce,
        );
        Wish {
            next: if again { Next::Soon } else { Next::Idle },
            cpu: None,
            fault: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct ReceiveSide {
    /// The lengths of the batches so far.
    pub(super) taken: Vec<usize>,
    /// What the next batch does: find its page absent, or end the queue pair.
    pub(super) faults: bool,
    pub(super) fails: bool,
}

impl ReceiveSide {
    pub(super) fn reset(&mut self) {}
}

impl Side for ReceiveSide {
    fn run(&mut self, qp: &Pipelines, inbox: Inbox<'_>, _: u64, _: u32) -> Wish {
        let mut fault = None;
        inbox.for_each(qp.tally(), None, |_, batch| {
            if take(&mut self.faults) {
                fault = Some(Fault);
                return ControlFlow::Break(());
            }
            if take(&mut self.fails) {
                qp.fail(qp.state(), State::Error);
            }
            self.taken.push(batch.0);
            ControlFlow::Continue(())
        });
        Wish {
            next: Next::Idle,
            cpu: None,
            fault,
        }
    }
}
