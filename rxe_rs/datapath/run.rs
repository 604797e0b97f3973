// SPDX-License-Identifier: GPL-2.0

//! What the hosts of both halves have in common.

use core::ops::ControlFlow;

use super::QpEngine;
use crate::queue::cq::Overflow;
use crate::roce::qp::{Event, Host, State};

/// A worker's view of its queue pair during one run.
pub(super) struct Run<'a> {
    pub(super) qp: &'a QpEngine,
    /// If the other worker fails meanwhile, it schedules this one again.
    pub(super) state: State,
}

impl<'a> Run<'a> {
    pub(super) fn new(qp: &'a QpEngine) -> Self {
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

/// For the pager: calls `schedule` if the queue pair still exists, and does not keep it until then.
pub(super) fn waker(qp: &QpEngine, schedule: fn(&QpEngine)) -> impl FnOnce() + Send + 'static {
    let (qps, number) = (qp.device.qps.clone(), qp.number.get());
    move || qps.get(number).iter().for_each(|qp| schedule(qp))
}

/// Breaks off a burst if the packet just handled has to wait for memory.
pub(super) fn unless_stalled(host: &impl Host) -> ControlFlow<()> {
    if host.is_stalled() {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    }
}

/// Implements the core's `Host` for a struct with a [`Run`] named `run`, and `keys`.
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

            fn is_stalled(&self) -> bool {
                self.keys.fault.is_some()
            }

            fn count(&mut self, counter: $crate::roce::counter::Counter) {
                self.run.qp.stats().count(counter, 1);
            }
        }
    };
}
pub(super) use impl_host;
