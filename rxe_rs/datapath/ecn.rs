// SPDX-License-Identifier: GPL-2.0

//! The notification point of ECN: counts the packets that are marked CE, and answers with CNPs.

use kernel::sync::atomic::Relaxed;

use super::packets::Payload;
use super::transmit::Transmitter;
use super::QpEngine;
use crate::os::span::Span;
use crate::roce::counter::Counter;
use crate::roce::ecn;
use crate::roce::header::Header;
use crate::roce::number::Qpn;
use crate::roce::opcode::{Operation, Transport};
use crate::roce::time::Nanos;

/// Whether the packet at hand calls for a CNP.
#[inline]
pub(super) fn is_marked(header: &Header, payload: &Payload<'_>) -> bool {
    ecn::is_marked(payload.ip_udp.traffic_class())
        && header.opcode.operation != Operation::Congestion
}

/// Answers the `marked` packets of one run, unless either half has just sent a CNP.
#[cold]
pub(super) fn notify(
    qp: &QpEngine,
    peer: Qpn,
    marked: usize,
    now: Nanos,
    transmitter: &mut Transmitter<'_>,
) {
    qp.stats().count(Counter::ReceivedMarked, marked);
    let last = qp.notified_at.load(Relaxed);
    // A UD QP has no path back to a sender.
    let answers =
        qp.transport != Transport::Ud && qp.state().receives() && ecn::may_notify(now, last);
    let Some(header) = ecn::cnp(peer).filter(|_| answers) else {
        return;
    };
    if qp.notified_at.cmpxchg(last, now as u32, Relaxed).is_ok() {
        // In an skb of its own, so that a filter can give it a priority.
        transmitter.flush();
        let zeros = Span::from(&[0; ecn::CNP_PAYLOAD_LEN as usize][..]);
        let _ = transmitter.send(&header, |payload| Ok::<_, ()>(_ = payload.copy_from(zeros)));
        qp.stats().count(Counter::SentCnp, 1);
    }
}
