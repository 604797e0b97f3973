// SPDX-License-Identifier: GPL-2.0

//! What `rdma resource` shows of a queue pair's halves.

use kernel::prelude::*;

use super::{QpEngine, ReceiveHalf, SendHalf};
use crate::os::rdma::DriverAttributes;
use crate::roce::receive::Expectation;
use crate::roce::send::Wait;

const PAGE_FAULT: &CStr = c"page-fault";

fn describe_send(half: &SendHalf, details: &mut DriverAttributes) -> Result {
    let progress = half.sender.progress();
    let waits_for = match progress.wait {
        _ if half.faults.is_pending() => PAGE_FAULT,
        None => c"nothing",
        Some(_) if half.path.resolved.is_none() => c"route",
        Some(Wait::Ack) => c"ack",
        Some(Wait::Reply) => c"reply",
        Some(Wait::Receiver) => c"receiver",
    };
    let round_trip = (progress.round_trip / 1000).try_into().unwrap_or(u32::MAX);
    details.text(c"sq_waits_for", waits_for)?;
    details.number(c"sq_queued", half.queue.ring.len())?;
    details.number(c"sq_started", progress.requests)?;
    details.number(c"unacked_psn", progress.unacknowledged.get())?;
    details.number(c"window", progress.window)?;
    details.number(c"rtt_us", round_trip)?;
    details.number(c"retries", progress.retries.into())?;
    details.number(c"rnr_retries", progress.rnr_retries.into())
}

fn describe_receive(half: &ReceiveHalf, details: &mut DriverAttributes) -> Result {
    let waits_for = match half.responder.expectation() {
        _ if half.faults.is_pending() => PAGE_FAULT,
        Expectation::Message => c"message",
        Expectation::RestOfMessage => c"rest-of-message",
        Expectation::Retransmission => c"retransmission",
    };
    details.text(c"rq_waits_for", waits_for)?;
    half.posted()
        .map_or(Ok(()), |count| details.number(c"rq_queued", count))
}

impl QpEngine {
    pub(crate) fn describe(&self, details: &mut DriverAttributes) -> Result {
        self.inspect(|_, halves| {
            if let Some(half) = &halves.send {
                describe_send(half, details)?;
            }
            let receive = halves.receive.as_ref();
            receive.map_or(Ok(()), |half| describe_receive(half, details))
        })
    }
}
