// SPDX-License-Identifier: GPL-2.0

//! The rules of strict mode. `Documentation/strict.rst` says when each is reported.

macro_rules! rules {
    ($($rule:ident = $name:literal, $summary:literal, $on_a_nic:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Rule { $($rule,)* }

        impl Rule {
            pub(super) const ALL: &'static [Self] = &[$(Self::$rule,)*];

            pub(super) fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub(super) fn summary(self) -> &'static str {
                match self { $(Self::$rule => $summary,)* }
            }

            pub(super) fn on_a_nic(self) -> &'static str {
                match self { $(Self::$rule => $on_a_nic,)* }
            }
        }
    };
}

rules! {
    BufferChanged = "buffer-changed",
        "a buffer changes while its request is in flight",
        "It reads the buffer at any time until the completion, so the peer gets old data, new data \
         or a mix.";
    DeregisteredInUse = "deregistered-in-use",
        "a region is deregistered with work outstanding",
        "The request fails unless it wins the race, and the QP fails with it.";
    UnmappedInUse = "unmapped-in-use",
        "a buffer is unmapped with work outstanding",
        "It goes on using the pinned pages, which the process no longer sees.";
    StaleRegistration = "stale-registration",
        "a request uses a region whose memory was unmapped",
        "It uses the pages that were pinned at registration, not those now at that address, and \
         reports success.";
    OverlappingReceives = "overlapping-receives",
        "a message lands on one that is not yet polled",
        "It overwrites the first message before the program can know that it has come.";
    OverlappingReads = "overlapping-reads",
        "two outstanding READs fill one buffer",
        "It overwrites the first READ's data, maybe before that has completed.";
    UnfencedSource = "unfenced-source",
        "a WRITE or SEND takes its data from an unfenced READ",
        "It does not wait for the response, and sends what the buffer held before.";
    UnfencedOverwrite = "unfenced-overwrite",
        "an unfenced WRITE changes what a READ still reads",
        "The peer may execute the WRITE first, and the READ then returns the new data.";

    SendQueueOverflow = "send-queue-overflow",
        "more sends are outstanding than max_send_wr",
        "The post fails with ENOMEM. A slot is free only once a completion at or after it is polled.";
    NeverSignaled = "never-signaled",
        "the send queue fills with unsignaled requests",
        "This post and all later ones fail with ENOMEM, since no completion will ever free a slot.";
    ReceiveQueueOverflow = "recv-queue-overflow",
        "more receives are posted than the queue was made for",
        "The post fails with ENOMEM, unless it happens to have rounded the queue up.";
    CqTooSmall = "cq-too-small",
        "more completions are due than the CQ holds",
        "The CQ overflows if the program polls late, or if an error flushes the queues.";
    CqOverflow = "cq-overflow",
        "a completion finds its CQ full",
        "It raises IBV_EVENT_CQ_ERR, and the CQ and its QPs are unusable.";

    WrongPeer = "wrong-peer",
        "the peer is connected elsewhere, or is of another type",
        "The packets or their ACKs are dropped. On RC, the request ends in IBV_WC_RETRY_EXC_ERR.";
    MtuMismatch = "mtu-mismatch",
        "the two ends have different path MTUs",
        "Short messages work. One beyond the smaller MTU is refused as an invalid request.";
    PsnMismatch = "psn-mismatch",
        "sq_psn is not the peer's rq_psn",
        "The peer takes requests for out of sequence, or for duplicates, which it acknowledges \
         without executing them.";
    ReadDepth = "read-depth",
        "more READs and atomics are in flight than an end allows",
        "Depending on timing, the request stalls or ends in IBV_WC_REM_INV_REQ_ERR.";
    PeerNotReady = "peer-not-ready",
        "a message is lost because its QP is not yet in RTR",
        "It drops the packets. Only RC sends them again, and only retry_cnt times.";
    NoReceive = "no-receive",
        "a message is lost, or fails, for lack of a receive",
        "UC and UD drop the message in silence. RC fails after rnr_retry tries.";
    ReceiveTooShort = "recv-too-short",
        "a message does not fit its receive",
        "The receive ends in IBV_WC_LOC_LEN_ERR, or a datagram is dropped.";
    DatagramTooLong = "datagram-too-long",
        "a datagram is longer than the MTU",
        "Nothing arrives, and the send may even complete with success.";
    WrongQkey = "wrong-qkey",
        "a datagram has another Q_Key than its QP",
        "It drops the datagram, and the send completes with success.";

    BadLkey = "bad-lkey",
        "an lkey names no region of the QP's PD",
        "The request ends in IBV_WC_LOC_PROT_ERR, and the QP fails.";
    LocalBounds = "local-bounds",
        "a buffer is not within its region",
        "The request ends in IBV_WC_LOC_PROT_ERR, and the QP fails.";
    LocalAccess = "local-access",
        "a region that is written lacks IBV_ACCESS_LOCAL_WRITE",
        "The request ends in IBV_WC_LOC_PROT_ERR, and the QP fails.";
    BadRkey = "bad-rkey",
        "an rkey names no region of the peer's PD",
        "On RC, the request ends in IBV_WC_REM_ACCESS_ERR and both QPs fail. UC drops it.";
    RemoteBounds = "remote-bounds",
        "a remote range is not within its region",
        "On RC, the request ends in IBV_WC_REM_ACCESS_ERR and both QPs fail. UC drops it.";
    RemoteAccess = "remote-access",
        "the peer's region or QP does not allow the operation",
        "On RC, the request ends in IBV_WC_REM_ACCESS_ERR or IBV_WC_REM_INV_REQ_ERR, and both QPs \
         fail. UC drops it.";
    MisalignedAtomic = "misaligned-atomic",
        "an atomic's address is not a multiple of 8",
        "The request ends in IBV_WC_REM_INV_REQ_ERR, and both QPs fail.";

    WrongState = "wrong-state",
        "a send is posted before RTS, or a receive in RESET",
        "Some refuse the post. Others take it, and then lose it or fail it.";
    WrongOpcode = "wrong-opcode",
        "the QP's type has no such operation",
        "The post fails, or the request ends in IBV_WC_LOC_QP_OP_ERR.";
    TooManySges = "too-many-sges",
        "a request has more SGEs than were asked for",
        "The post fails, unless it happens to have rounded the limit up.";
    InlineTooLong = "inline-too-long",
        "a request has more inline data than was asked for",
        "The post fails, unless it happens to have rounded the limit up.";
    UnackedCqEvents = "unacked-cq-events",
        "a CQ is destroyed with completion events unacknowledged",
        "ibv_destroy_cq() waits for ever.";
    UnackedAsyncEvents = "unacked-async-events",
        "an object is destroyed with its events unacknowledged",
        "The destroy verb waits for ever.";
}

#[cfg(test)]
mod tests {
    use super::Rule;

    #[test]
    fn each_rule_is_in_the_manual_and_has_a_wrong_program() {
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
        let read = |path| std::fs::read_to_string(path).unwrap();
        let manual = read(format!("{root}/Documentation/strict.rst").into());
        let sources = std::fs::read_dir(format!("{root}/tools/testing/selftests/programs/strict"));
        let programs: String = sources
            .unwrap()
            .map(|it| read(it.unwrap().path()))
            .collect();
        for name in Rule::ALL.iter().map(|rule| rule.name()) {
            assert!(manual.contains(&format!("``{name}``")), "{name}");
            assert!(
                programs.contains(&format!("TWINS({}", name.replace('-', "_"))),
                "{name}"
            );
        }
    }
}
