// SPDX-License-Identifier: GPL-2.0

//! Stores frames in the buffers of receive requests.

use kernel::prelude::*;

use super::super::buffers::visit_list;
use super::Endpoint;
use crate::os::loan::Loan;
use crate::os::net::Frame;
use crate::os::now;
use crate::roce::counter::Counter;
use crate::roce::qp::{Access, Next, FLUSH_BUDGET};
use crate::roce::work::{Receive, Received, Status};
use crate::verbs::cq::CompletionQueue;
use crate::verbs::domain::Domain;
use crate::verbs::receive_queue::{ReceiveBuffers, ReceiveQueue};
use crate::verbs::region::Keys;

pub(crate) struct FrameReceiver {
    queue: ReceiveQueue,
    buffers: ReceiveBuffers,
    cq: Loan<CompletionQueue>,
    pd: Domain,
}

impl FrameReceiver {
    pub(crate) fn new(queue: ReceiveQueue, cq: Loan<CompletionQueue>, pd: Domain) -> Result<Self> {
        Ok(Self {
            buffers: ReceiveBuffers::new(queue.max_sge)?,
            queue,
            cq,
            pd,
        })
    }

    pub(super) fn posted(&self) -> u32 {
        self.queue.len()
    }

    pub(super) fn clear(&mut self) {
        self.queue.clear();
    }

    /// Returns what the frame counts as. As with hardware, a receive that fails ends its queue.
    pub(super) fn store(&mut self, endpoint: &Endpoint, frame: &Frame<'_>) -> Counter {
        let Some(receive) = self.queue.take(&mut self.buffers) else {
            return Counter::DropNoReceive;
        };
        let mut received = Received::empty(receive.id, Status::Success);
        let outcome = match self.scatter(endpoint, &receive, frame) {
            Ok(len) => {
                received.len = len;
                Counter::ReceivedFrames
            }
            Err(status) => {
                received.status = status;
                endpoint.fail();
                Counter::DropRefused
            }
        };
        self.complete(endpoint, &received);
        outcome
    }

    fn scatter(
        &self,
        endpoint: &Endpoint,
        receive: &Receive,
        frame: &Frame<'_>,
    ) -> Result<u32, Status> {
        if receive.defective {
            return Err(Status::LocalOperation);
        }
        let len = u32::try_from(frame.len())
            .ok()
            .filter(|&len| len <= receive.capacity)
            .ok_or(Status::LocalLength)?;
        let regions = &endpoint.port.device.regions;
        let mut keys = Keys::new(regions, endpoint.number, Some(self.pd), 0);
        let (sges, mut offset) = (self.buffers.sges(), 0usize);
        visit_list(&mut keys, sges, (0, len), Access::LOCAL_WRITE, |piece| {
            frame.copy_to(offset, piece)?;
            offset = offset.wrapping_add(piece.len());
            Some(())
        })
        .map(|()| len)
        .or(Err(Status::LocalProtection))
    }

    pub(super) fn flush(&mut self, endpoint: &Endpoint) -> Next {
        for _ in 0..FLUSH_BUDGET {
            let Some(receive) = self.queue.take(&mut self.buffers) else {
                return self.queue.next_flush(now());
            };
            self.complete(endpoint, &Received::empty(receive.id, Status::Flushed));
        }
        Next::Soon
    }

    fn complete(&self, endpoint: &Endpoint, received: &Received) {
        endpoint.completed(self.cq.complete_receive(endpoint.origin(), received, None));
    }
}
