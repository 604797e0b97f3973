// SPDX-License-Identifier: GPL-2.0

//! A shared receive queue (basic, XRC or tag-matching), and its limit event.

use kernel::prelude::*;
use kernel::sync::{new_spinlock_irq, SpinLockIrq};

use super::cq::CompletionQueue;
use super::limits::MAX_WR;
use super::receive_queue::{self, ReceiveBuffers, ReceiveQueue};
use super::ring::{Migration, Producer, Ring};
use super::tags::Tags;
use crate::memory::Domain;
use crate::os::rdma::types::SrqAttr;
use crate::os::rdma::{SgeList, SrqHandle};
use crate::os::sync::loan::{Loan, Owner};
use crate::os::sync::tasklet::Tasklet;
use crate::roce::work::Receive;

struct State {
    queue: ReceiveQueue,
    /// Used only by kernel callers.
    producer: Producer,
    /// `IB_EVENT_SRQ_LIMIT_REACHED` is raised once when fewer receives are left. Zero disarms it.
    limit: u32,
    /// The events that have yet to be delivered.
    limit_due: bool,
    error_due: bool,
}

/// The XRC domain and the CQ of an XRC SRQ.
pub(crate) struct XrcPart {
    pub(crate) domain: Domain,
    pub(crate) cq: Loan<CompletionQueue>,
}

/// The part of an SRQ that responders take receives from.
#[pin_data]
pub(crate) struct SharedQueue {
    /// Distinguishes this SRQ from a later one with the same number.
    pub(crate) serial: u64,
    pub(crate) pd: Domain,
    pub(crate) xrc: Option<XrcPart>,
    pub(crate) tags: Option<Pin<KBox<Tags>>>,
    pub(crate) max_sge: u32,
    #[pin]
    state: SpinLockIrq<State>,
    #[pin]
    notifier: Tasklet<SharedQueue>,
    handle: Loan<SrqHandle>,
}

impl SharedQueue {
    /// The owner must call [`Self::silence`] before it drops the queue.
    pub(crate) fn new(
        serial: u64,
        pd: Domain,
        xrc: Option<XrcPart>,
        tags: Option<Pin<KBox<Tags>>>,
        (queue, ring): (ReceiveQueue, Ring),
        handle: Loan<SrqHandle>,
    ) -> Result<Owner<Self>> {
        let max_sge = queue.max_sge;
        let state = State {
            queue,
            producer: Producer::new(ring),
            // The limit is armed only by a modification.
            limit: 0,
            limit_due: false,
            error_due: false,
        };
        let queue = Owner::new(pin_init!(Self {
            serial,
            pd,
            xrc,
            tags,
            max_sge,
            state <- new_spinlock_irq!(state),
            notifier <- Tasklet::new(Self::notify),
            handle,
        }))?;
        queue.notifier.start(queue.lend());
        Ok(queue)
    }

    pub(crate) fn len(&self) -> u32 {
        self.state.lock().queue.len()
    }

    pub(crate) fn take(&self, buffers: &mut ReceiveBuffers) -> Option<Receive> {
        let mut state = self.state.lock();
        let receive = state.queue.take(buffers)?;
        if state.limit > 0 && state.queue.len() < state.limit {
            (state.limit, state.limit_due) = (0, true);
            self.notifier.schedule();
        }
        Some(receive)
    }

    /// Raises `IB_EVENT_SRQ_LIMIT_REACHED`, which disarms the limit.
    pub(crate) fn reach_limit(&self) {
        let mut state = self.state.lock();
        (state.limit, state.limit_due) = (0, true);
        self.notifier.schedule();
    }

    /// Raises `IB_EVENT_SRQ_ERR`.
    pub(crate) fn fail(&self) {
        self.state.lock().error_due = true;
        self.notifier.schedule();
    }

    fn notify(&self) {
        if core::mem::take(&mut self.state.lock().limit_due) {
            self.handle.limit_reached();
        }
        if core::mem::take(&mut self.state.lock().error_due) {
            self.handle.failed();
        }
    }

    /// Posts a kernel caller's receive.
    pub(crate) fn post(&self, request: &SgeList<'_>) -> Result {
        receive_queue::post(&mut self.state.lock().producer, self.max_sge, request)
    }

    pub(crate) fn attributes(&self) -> SrqAttr {
        let state = self.state.lock();
        SrqAttr {
            max_wr: state.queue.consumer.capacity().min(MAX_WR),
            max_sge: self.max_sge,
            srq_limit: state.limit,
        }
    }

    pub(crate) fn set_limit(&self, limit: u32) {
        self.state.lock().limit = limit;
    }

    /// Moves the receives into `ring`, which replaces the old one. Sleeps.
    pub(crate) fn resize(&self, ring: Ring) -> Result {
        Migration::run(ring, |migration| {
            let state = &mut *self.state.lock();
            state.queue.consumer.move_to(migration, &mut state.producer)
        })
    }

    /// Waits for an event handler that is running, and calls none afterwards.
    pub(crate) fn silence(&self) {
        self.notifier.stop();
    }
}
