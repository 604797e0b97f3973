// SPDX-License-Identifier: GPL-2.0

//! What `rdma resource` shows of a queue pair's halves.

use kernel::prelude::*;

use super::{Pipelines, ReceiveSide, SendSide};
use crate::os::ib::Details;
use crate::roce::receive::Expectation;
use crate::roce::send::Wait;

const PAGE_FAULT: &CStr = c"page-fault";

fn describe_send(side: &SendSide, details: &mut Details) -> Result {
    let progress = side.sender.progress();
    let waits_for = match progress.wait {
        _ if side.faults.is_pending() => PAGE_FAULT,
        None => c"nothing",
        Some(_) if side.path.way.is_none() => c"route",
        Some(Wait::Ack) => c"ack",
        Some(Wait::Reply) => c"reply",
        Some(Wait::Receiver) => c"receiver",
    };
    let round_trip = (progress.round_trip / 1000).try_into().unwrap_or(u32::MAX);
    details.text(c"sq_waits_for", waits_for)?;
    details.number(c"sq_queued", side.queue.len())?;
    details.number(c"sq_started", progress.requests)?;
    details.number(c"unacked_psn", progress.unacknowledged.get())?;
    details.number(c"window", progress.window)?;
    details.number(c"rtt_us", round_trip)?;
    details.number(c"retries", progress.retries.into())?;
    details.number(c"rnr_retries", progress.rnr_retries.into())
}

fn describe_receive(side: &ReceiveSide, details: &mut Details) -> Result {
    let waits_for = match side.responder.expectation() {
        _ if side.faults.is_pending() => PAGE_FAULT,
        Expectation::Message => c"message",
        Expectation::RestOfMessage => c"rest-of-message",
        Expectation::Retransmission => c"retransmission",
    };
    details.text(c"rq_waits_for", waits_for)?;
    side.posted()
        .map_or(Ok(()), |count| details.number(c"rq_queued", count))
}

impl Pipelines {
    pub(crate) fn describe(&self, details: &mut Details) -> Result {
        self.inspect(|_, halves| {
            if let Some(side) = &halves.send {
                describe_send(side, details)?;
            }
            halves
                .receive
                .as_ref()
                .map_or(Ok(()), |side| describe_receive(side, details))
        })
    }
}
