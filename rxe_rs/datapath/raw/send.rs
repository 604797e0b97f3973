// SPDX-License-Identifier: GPL-2.0

//! The send queue of a raw packet QP: copies each WQE into one Ethernet frame and transmits it.

use kernel::prelude::*;

use super::Endpoint;
use crate::datapath::transmit::{NOT_TAKEN, NO_MEMORY};
use crate::datapath::worker::PACKET_BUDGET;
use crate::memory::{visit_list, Domain, Faults, Keys};
use crate::os::net::{OutgoingFrame, SendSocket};
use crate::os::now;
use crate::os::sync::loan::Loan;
use crate::queue::cq::CompletionQueue;
use crate::queue::send_queue::{Buffers, SendQueue};
use crate::roce::counter::Counter;
use crate::roce::opcode::{ImmOrInv, Operation};
use crate::roce::qp::{Access, Next, State};
use crate::roce::work::{Request, Status, Verb};
use crate::sched::send_limit::SendLimit;

/// How often a QP whose socket is full looks for room.
const BACK_OFF: u64 = 100_000;
/// The queue's only slot for a request in progress.
const SLOT: usize = 0;

pub(crate) struct FrameSender {
    pub(crate) queue: SendQueue,
    cq: Loan<CompletionQueue>,
    pd: Domain,
    socket: SendSocket,
    limit: SendLimit,
    /// The request in progress, while it waits for a page.
    stalled: Option<Request>,
    faults: Faults,
}

impl FrameSender {
    pub(crate) fn new(
        queue: SendQueue,
        cq: Loan<CompletionQueue>,
        pd: Domain,
        socket: SendSocket,
    ) -> Self {
        Self {
            queue,
            cq,
            pd,
            socket,
            limit: SendLimit::new(false),
            stalled: None,
            faults: Faults::default(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.queue.ring.clear();
        (self.stalled, self.faults) = Default::default();
    }

    /// Sends or flushes as many requests as one run may.
    pub(super) fn run(&mut self, endpoint: &Endpoint) -> Next {
        let device = &*endpoint.port.device;
        let now = now();
        let room = self.limit.room(now, self.socket.queued(), false);
        let mut left = room;
        let (pager, pd) = (&device.pager, Some(self.pd));
        let mut keys = self.faults.begin(pager, endpoint.number, pd);
        for _ in 0..PACKET_BUDGET {
            let flushing = match endpoint.state() {
                State::ReadyToSend if left == 0 && self.queue.ring.len() > 0 => {
                    self.limit.note_unfinished(now, room);
                    return match room {
                        0 => Next::At(now.saturating_add(BACK_OFF)),
                        _ => Next::Soon,
                    };
                }
                State::ReadyToSend => false,
                State::SendError | State::Error => true,
                _ => return Next::Idle,
            };
            let fetch = || self.queue.fetch(SLOT, &device.addresses);
            let Some(request) = self.stalled.take().or_else(fetch) else {
                return Next::Idle;
            };
            left = left.saturating_sub(request.reth.len);
            let status = if flushing {
                Status::Flushed
            } else {
                let result = self.send(endpoint, &request, &mut keys);
                if let Some(fault) = keys.fault {
                    self.stalled = Some(request);
                    return self.faults.wait(pager, fault, || ());
                }
                result
                    .inspect_err(|_| endpoint.fail_sends())
                    .err()
                    .unwrap_or(Status::Success)
            };
            self.faults.forget_failure();
            // Before the CQE, so that a program that polls it can post again at once.
            self.queue.ring.release();
            endpoint.completed(self.cq.complete_send(endpoint.number, &request, status));
        }
        Next::Soon
    }

    /// A frame that cannot leave counts as lost; only a fault in the request is an error.
    fn send(
        &self,
        endpoint: &Endpoint,
        request: &Request,
        keys: &mut Keys<'_>,
    ) -> Result<(), Status> {
        let (port, stats) = (&endpoint.port, endpoint.stats());
        request.defect.map_or(Ok(()), Err)?;
        if (request.verb, request.imm_or_inv) != (Verb::Remote(Operation::Send), ImmOrInv::None) {
            return Err(Status::LocalOperation);
        }
        let len = Some(request.reth.len)
            .filter(|len| (OutgoingFrame::MIN_LEN..=port.netdev.max_frame()).contains(len))
            .ok_or(Status::LocalLength)?;
        let Some(mut frame) = OutgoingFrame::new(&port.netdev, len) else {
            stats.lose(1, NO_MEMORY);
            return Ok(());
        };
        match self.queue.buffers(SLOT) {
            Some(Buffers::Inline(bytes)) => {
                frame.append(bytes.into()).ok_or(Status::LocalLength)?
            }
            Some(Buffers::List(sges)) => {
                visit_list(keys, sges, (0, len), Access::LOCAL_READ, |piece| {
                    frame.append(piece.read_only())
                })
                .or(Err(Status::LocalProtection))?
            }
            _ => return Err(Status::LocalOperation),
        }
        if port.send(frame, &self.socket) {
            stats.count(Counter::SentFrames, 1);
        } else {
            stats.lose(1, NOT_TAKEN);
        }
        Ok(())
    }
}
