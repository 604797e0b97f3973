// SPDX-License-Identifier: GPL-2.0

//! The responder of a UD QP (9.8.3). Each packet is a whole SEND, and gets no response.

use core::ops::DerefMut;

use super::super::counter::Counter;
use super::super::header::Header;
use super::super::ip_udp::GRH_LEN;
use super::super::number::Qpn;
use super::super::work::Status;
use super::{PayloadSink, Reply, Responder};

/// The size of a management datagram.
const MAD_LEN: u32 = 256;

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    pub(super) fn handle_datagram<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) {
        if header.qkey != self.attributes.qkey {
            return host.count(Counter::DropBadQkey);
        }
        // The MAD layer does not repost a receive that failed, so drop what cannot be a MAD.
        let limit = match self.attributes.number {
            Qpn::GSI => MAD_LEN,
            _ => self.attributes.mtu.bytes(),
        };
        if header.payload_len > limit {
            return host.count(Counter::DropMalformed);
        }
        let Some(receive) = self.claim_receive(host) else {
            return host.count(Counter::DropNoReceive);
        };
        let len = header.payload_len.saturating_add(GRH_LEN as u32);
        if let Some(status) = receive.defect {
            self.fail(status, host);
        } else if len > receive.capacity {
            // Any sender could cause this, so drop the datagram and keep the WQE for the next.
            host.count(Counter::DropRefused);
        } else if host
            .scatter_grh(payload)
            .and_then(|()| host.scatter(GRH_LEN as u32, payload))
            .is_ok()
        {
            self.deliver(header, len, host);
        } else if !host.is_stalled() {
            self.fail(Status::LocalProtection, host);
        }
    }
}
