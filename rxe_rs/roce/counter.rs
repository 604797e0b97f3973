// SPDX-License-Identifier: GPL-2.0

//! What a port counts.

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        /// The counters of `rdma statistic`. `Documentation/counters.rst` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Counter {
            $($variant,)*
        }

        impl Counter {
            /// The names that users see, in the order of the variants.
            pub(crate) const NAMES: &[&core::ffi::CStr] = &[$($name,)*];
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
    SendError = c"send_err",
    LinkDowned = c"link_downed",
    Sends = c"rdma_sends",
    Receives = c"rdma_recvs",
    SentBytes = c"sent_bytes",
    ReceivedBytes = c"rcvd_bytes",
    Probe = c"sent_probes",
    ReceivedCnp = c"rcvd_cnp",
    DropMalformed = c"drop_malformed",
    DropBadOpcode = c"drop_bad_opcode",
    DropBadIcrc = c"drop_bad_icrc",
    DropUnknownQp = c"drop_unknown_qp",
    DropQpState = c"drop_qp_state",
    DropBadPkey = c"drop_bad_pkey",
    DropBadQkey = c"drop_bad_qkey",
    DropBadSource = c"drop_bad_source",
    DropNoReceive = c"drop_no_receive",
    DropBacklog = c"drop_backlog",
    DropStaleResponse = c"drop_stale_response",
    DropRefused = c"drop_refused",
    SentFrames = c"sent_frames",
    ReceivedFrames = c"rcvd_frames",
}
