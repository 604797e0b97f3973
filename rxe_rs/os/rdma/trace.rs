// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of a device. All may be hit in any context.

use kernel::prelude::*;

use super::DeviceHandle;
use crate::os::bindings::{self, ib_device};

/// The fields of a packet that a trace shows.
pub(crate) struct TracedPacket {
    pub(crate) opcode: u8,
    pub(crate) psn: u32,
    pub(crate) payload_len: u32,
    /// As in an AETH; that of an ACK if the packet has none.
    pub(crate) syndrome: u8,
}

type PacketEvent = unsafe extern "C" fn(*const ib_device, u32, u8, u32, u32, u8);

/// Whether a tracepoint is on. While it is off, this is one instruction that does nothing.
macro_rules! is_on {
    ($tracepoint:ident) => {{
        #[cfg(CONFIG_TRACEPOINTS)]
        // SAFETY: The key of a tracepoint is a `static_key_false`.
        let is_on = unsafe {
            kernel::static_branch_unlikely!(bindings::$tracepoint, bindings::tracepoint, key)
        };
        #[cfg(not(CONFIG_TRACEPOINTS))]
        let is_on = false;
        is_on
    }};
}

impl DeviceHandle {
    #[inline]
    pub(crate) fn sent(&self, qpn: u32, packet: impl FnOnce() -> TracedPacket) {
        if is_on!(__tracepoint_rxe_rs_send) {
            self.packet(bindings::rdma_rs_trace_rxe_rs_send, qpn, packet());
        }
    }

    #[inline]
    pub(crate) fn received(&self, qpn: u32, packet: impl FnOnce() -> TracedPacket) {
        if is_on!(__tracepoint_rxe_rs_receive) {
            self.packet(bindings::rdma_rs_trace_rxe_rs_receive, qpn, packet());
        }
    }

    #[cold]
    fn packet(&self, trace: PacketEvent, qpn: u32, packet: TracedPacket) {
        let (opcode, psn, len) = (packet.opcode, packet.psn, packet.payload_len);
        // SAFETY: By the invariant, and `trace` is one of the two helpers above.
        unsafe { trace(self.0, qpn, opcode, psn, len, packet.syndrome) };
    }

    #[inline]
    pub(crate) fn retransmitted(&self, qpn: u32, psn: u32, cause: &CStr) {
        if is_on!(__tracepoint_rxe_rs_retransmit) {
            // SAFETY: By the invariant, and the cause is a C string.
            unsafe {
                bindings::rdma_rs_trace_rxe_rs_retransmit(self.0, qpn, psn, cause.as_char_ptr())
            };
        }
    }

    pub(crate) fn changed_state(
        &self,
        qpn: u32,
        from: bindings::ib_qp_state,
        to: bindings::ib_qp_state,
    ) {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_rs_trace_rxe_rs_qp_state(self.0, qpn, from, to) };
    }

    /// This goes to dynamic debug too.
    pub(crate) fn dropped(&self, qpn: u32, packets: u32, reason: &CStr) {
        // SAFETY: By the invariant, and the reason is a C string.
        unsafe { bindings::rdma_rs_report_drop(self.0, qpn, packets, reason.as_char_ptr()) };
    }
}
