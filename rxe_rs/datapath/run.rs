// SPDX-License-Identifier: GPL-2.0

//! What the hosts of both halves have in common.

use super::Pipelines;
use crate::roce::qp::{Event, State};
use crate::verbs::cq::Overflow;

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

    pub(super) fn enter(&mut self, error: State) {
        self.state = self.qp.fail(self.state, error);
    }

    /// A completion that finds no room ends its queue pair (11.6.3.2).
    pub(super) fn completed(&mut self, result: Result<(), Overflow>) {
        if result.is_err() && self.state != State::Error {
            self.enter(State::Error);
            self.qp.raise(Event::Fatal);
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
                self.run.qp.raise(event);
            }

            fn count(&mut self, counter: $crate::roce::counter::Counter) {
                self.run.qp.device.count(counter, 1);
            }
        }
    };
}
pub(super) use impl_host;
