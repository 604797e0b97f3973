// SPDX-License-Identifier: GPL-2.0

//! The counters of a port, as `rdma statistic` shows them.
//!
//! The list below is their only definition. To add one, append `Variant = c"name"`, and describe it
//! in `Documentation/counters.rst`. A drop counter also gives its reason, after a colon.

macro_rules! counters {
    ($($variant:ident = $name:literal $(: $reason:literal)?,)*) => {
        /// The counters of `rdma statistic`. `Documentation/counters.rst` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Counter {
            $($variant,)*
        }

        impl Counter {
            /// The names that users see, in the order of the variants.
            pub(crate) const NAMES: &[&core::ffi::CStr] = &[$($name,)*];

            /// Why the counted packets were dropped. `None` if this is not a drop counter.
            #[inline]
            pub(crate) const fn drop_reason(self) -> Option<&'static core::ffi::CStr> {
                match self {
                    $($(Self::$variant => Some($reason),)?)*
                    _ => None,
                }
            }
        }
    };
}

counters! {
    SentPackets = c"sent_pkts",
    ReceivedPackets = c"rcvd_pkts",
    DuplicateRequest = c"duplicate_request",
    OutOfSequenceRequest = c"out_of_seq_request",
    ReceivedRnr = c"rcvd_rnr_err",
    SentRnr = c"send_rnr_err",
    ReceivedSequenceError = c"rcvd_seq_err",
    AckDeferred = c"ack_deferred",
    RetryExceeded = c"retry_exceeded_err",
    RnrRetryExceeded = c"retry_rnr_exceeded_err",
    Retry = c"completer_retry_err",
    SendError = c"send_err": c"the datagram is longer than the MTU",
    LinkDowned = c"link_downed",
    Sends = c"rdma_sends",
    Receives = c"rdma_recvs",
    SentBytes = c"sent_bytes",
    ReceivedBytes = c"rcvd_bytes",
    Probe = c"sent_probes",
    ReceivedCnp = c"rcvd_cnp",
    DropMalformed = c"drop_malformed": c"the length, the pad or a header is wrong",
    DropBadOpcode = c"drop_bad_opcode": c"the QP does not take that opcode",
    DropBadIcrc = c"drop_bad_icrc": c"the ICRC is wrong",
    DropUnknownQp = c"drop_unknown_qp": c"there is no such QP",
    DropQpState = c"drop_qp_state": c"the QP is not ready, or has failed",
    DropBadPkey = c"drop_bad_pkey": c"the P_Key is not the default one",
    DropBadQkey = c"drop_bad_qkey": c"the Q_Key is not the QP's",
    DropBadSource = c"drop_bad_source": c"the source address is not the QP's peer",
    DropNoReceive = c"drop_no_receive": c"no receive is posted",
    DropBacklog = c"drop_backlog": c"the backlog is full, or memory is short",
    DropStaleResponse = c"drop_stale_response": c"the response is to nothing outstanding",
    DropRefused = c"drop_refused": c"it is not to this device, is out of place, or cannot be stored",
    SentFrames = c"sent_frames",
    ReceivedFrames = c"rcvd_frames",
    SentUnicast = c"sent_unicast_pkts",
    ReceivedUnicast = c"rcvd_unicast_pkts",
    SentMulticast = c"sent_multicast_pkts",
    ReceivedMulticast = c"rcvd_multicast_pkts",
    ReceivedMarked = c"np_ecn_marked_roce_packets",
    SentCnp = c"np_cnp_sent",
    HandledCnp = c"rp_cnp_handled",
    IgnoredCnp = c"rp_cnp_ignored",
}
