// SPDX-License-Identifier: GPL-2.0

//! Counts and traces what happens to packets.

use kernel::prelude::*;

use super::counters::UNBOUND;
use super::device::Device;
use crate::os::rdma::TracedPacket;
use crate::roce::counter::Counter;
use crate::roce::header::Header;
use crate::roce::ip_udp::Gid;
use crate::roce::number::{Psn, Qpn};
use crate::roce::qp::State;
use crate::roce::send::Cause;

/// Counts for a QP, or for a device if a packet has matched no QP.
#[derive(Clone, Copy)]
pub(crate) struct Stats<'a> {
    pub(super) device: &'a Device,
    qp: Qpn,
    counter_set: u32,
}

impl<'a> Stats<'a> {
    pub(super) fn of_qp(device: &'a Device, qp: Qpn, counter_set: u32) -> Self {
        Self {
            device,
            qp,
            counter_set,
        }
    }

    pub(crate) fn of_device(device: &'a Device) -> Self {
        Self::of_qp(device, Qpn::default(), UNBOUND)
    }

    /// A counter of dropped packets also reports its reason.
    #[inline]
    pub(crate) fn count(self, counter: Counter, amount: usize) {
        match counter.drop_reason() {
            Some(reason) => self.count_drop(counter, amount, reason),
            None => self.add(counter, amount),
        }
    }

    #[inline]
    pub(super) fn count_sent(self, to: Gid, packets: usize, bytes: usize) {
        let kind = if to.is_multicast() {
            Counter::SentMulticast
        } else {
            Counter::SentUnicast
        };
        self.add(kind, packets);
        self.add(Counter::SentPackets, packets);
        self.add(Counter::SentBytes, bytes);
    }

    #[inline]
    pub(super) fn count_received(self, to: Gid, packets: usize, bytes: usize) {
        let kind = if to.is_multicast() {
            Counter::ReceivedMulticast
        } else {
            Counter::ReceivedUnicast
        };
        self.add(kind, packets);
        self.add(Counter::ReceivedPackets, packets);
        self.add(Counter::ReceivedBytes, bytes);
    }

    /// Counts packets that could not be sent.
    pub(super) fn lose(self, packets: usize, reason: &CStr) {
        self.count_drop(Counter::SendError, packets, reason);
    }

    #[cold]
    pub(super) fn count_drop(self, counter: Counter, packets: usize, reason: &CStr) {
        self.add(counter, packets);
        self.device
            .handle
            .dropped(self.qp.get(), packets as u32, reason);
    }

    #[inline]
    fn add(self, counter: Counter, amount: usize) {
        let (index, amount) = (counter as usize, amount as u64);
        match self.counter_set {
            UNBOUND => self.device.counters.add(index, amount),
            _ => self.add_to_set(index, amount),
        }
    }

    #[cold]
    fn add_to_set(self, index: usize, amount: u64) {
        let Some(set) = self.device.counter_sets.get(self.counter_set) else {
            return self.device.counters.add(index, amount);
        };
        set.add(index, amount);
        self.device.counted_in_sets.add(index, amount);
    }

    #[inline]
    pub(super) fn trace_sent(self, header: &Header) {
        self.device.handle.sent(self.qp.get(), || traced(header));
    }

    #[inline]
    pub(super) fn trace_received(self, header: &Header) {
        self.device
            .handle
            .received(self.qp.get(), || traced(header));
    }

    pub(super) fn trace_retransmission(self, psn: Psn, cause: Cause) {
        let cause = match cause {
            Cause::Loss => c"loss",
            Cause::Probe => c"probe",
            Cause::Timeout => c"timeout",
            Cause::RnrNak => c"receiver-not-ready",
        };
        self.device
            .handle
            .retransmitted(self.qp.get(), psn.get(), cause);
    }

    /// `from` is the previous state, as an `ib_qp_state`.
    pub(super) fn trace_state(self, from: u32, to: State) {
        if from != to as u32 {
            self.device
                .handle
                .changed_state(self.qp.get(), from, to as u32);
        }
    }
}

fn traced(header: &Header) -> TracedPacket {
    TracedPacket {
        opcode: header.opcode.code,
        psn: header.psn.get(),
        payload_len: header.payload_len,
        syndrome: header.syndrome.encode(),
    }
}
