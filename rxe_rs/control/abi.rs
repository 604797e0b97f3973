// SPDX-License-Identifier: GPL-2.0

//! The messages between `rxectl` and the module. Both are built from this file.
//!
//! A request is a generic netlink message whose one attribute holds 64-bit words in native byte
//! order, and so is its reply. The interface is private: [`VERSION`] changes with any of it.

// Each side encodes what the other decodes.
#![allow(dead_code)]

pub(crate) const FAMILY: &str = "rxe_rs";
/// The `version` of the generic netlink header.
pub(crate) const VERSION: u8 = 1;
pub(crate) const ATTRIBUTE: u16 = 1;
/// The longest attribute of a reply, in bytes.
pub(crate) const MAX_REPLY: usize = 60 << 10;
/// For each session, and for the machine.
pub(crate) const MAX_RULES: usize = 64;
/// The longest delay that a rule may ask for, in nanoseconds.
pub(crate) const MAX_DELAY: u64 = 60_000_000_000;

/// Declares an enum whose variants have a code, counted from 0, and a name for users.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$note:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum $type { $($(#[$note])* $variant,)* }

        impl $type {
            pub(crate) const ALL: &'static [Self] = &[$(Self::$variant,)*];

            pub(crate) fn from_code(code: u64) -> Option<Self> {
                Self::ALL.get(usize::try_from(code).ok()?).copied()
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Its bit in a set.
            pub(crate) const fn bit(self) -> u64 {
                1u64.wrapping_shl(self as u32)
            }
        }
    };
}

/// A struct that travels as its fields, in order.
pub(crate) trait Words: Sized {
    fn write(&self, put: &mut impl FnMut(u64));

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self>;
}

macro_rules! words {
    ($($(#[$doc:meta])* $type:ident { $($(#[$note:meta])* $field:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct $type { $($(#[$note])* pub(crate) $field: u64,)* }

        impl Words for $type {
            fn write(&self, put: &mut impl FnMut(u64)) {
                $(put(self.$field);)*
            }

            fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
                Some(Self { $($field: words.next()?,)* })
            }
        }
    )*};
}

/// The whole words in `bytes`.
pub(crate) fn words_of(bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
    let words = bytes.chunks_exact(8);
    words.filter_map(|word| word.try_into().ok().map(u64::from_ne_bytes))
}

named! {
    /// The `cmd` of the generic netlink header. All need `CAP_NET_ADMIN`.
    ///
    /// The rules are those of the socket's session, or else those of the whole machine.
    Command {
        /// Takes [`Settings`]. Starts a *session* for all descendants of the calling process,
        /// which ends when the socket is closed.
        Open = "open",
        /// Takes a [`Rule`].
        AddRule = "add-rule",
        /// Returns each [`Rule`].
        ListRules = "list-rules",
        /// Removes the rules, and for the machine also ends what they have done to its devices.
        ClearRules = "clear-rules",
        /// Returns the oldest whole records of the session's log, or none. It never waits.
        Read = "read",
    }
}

named! {
    /// The bits of [`Settings::modes`].
    Mode {
        Strict = "strict",
        /// Log all records but [`Packet`]. [`Fired`] and [`Lost`] are always logged.
        Log = "log",
        Capture = "capture",
    }
}

named! {
    /// The bits of [`Settings::lacks`].
    Feature {
        Uc = "UC",
        Srq = "SRQ",
        Xrc = "XRC",
        Atomics = "atomics",
        OnDemandPaging = "on-demand paging",
        Windows = "memory windows",
        DeviceMemory = "device memory",
        TagMatching = "tag matching",
        RawPackets = "raw packet QPs",
        Flush = "FLUSH",
        AtomicWrite = "atomic write",
        Multicast = "multicast",
        Timestamps = "timestamps",
    }
}

named! {
    /// What a rule does. The comments say what [`Rule::argument`] holds.
    Action {
        Drop = "drop",
        /// Nanoseconds.
        Delay = "delay",
        Duplicate = "duplicate",
        /// The packet follows the next one of its half, or leaves after so many nanoseconds.
        Reorder = "reorder",
        Corrupt = "corrupt",
        Mark = "mark-ce",
        /// Drops a packet that a QP receives. The actions above act on those that it sends.
        DropIncoming = "drop-incoming",
        /// A [`Nak`].
        Nak = "nak",
        /// An `enum ibv_wc_status`, from 1 to 21.
        Status = "status",
        /// A positive errno, below 134. [`Rule::opcode`] is a [`Verb`].
        Fail = "fail",
        /// Nanoseconds.
        DelayCompletion = "delay-completion",
        /// Until the rules are cleared. Not for a session.
        PortDown = "port-down",
        /// An [`Event`].
        Event = "event",
    }
}

named! {
    Nak {
        Rnr = "rnr",
        Sequence = "sequence",
        InvalidRequest = "invalid-request",
        RemoteAccess = "remote-access",
        RemoteOperation = "remote-operation",
    }
}

named! {
    /// Those from `DeviceFatal` on reach all users of a device, and so are not for a session.
    Event {
        QpFatal = "qp-fatal",
        QpRequestError = "qp-req-err",
        QpAccessError = "qp-access-err",
        Established = "comm-est",
        Drained = "sq-drained",
        PathMigrated = "path-mig",
        PathMigrationError = "path-mig-err",
        LastWqeReached = "qp-last-wqe-reached",
        CqError = "cq-err",
        SrqError = "srq-err",
        SrqLimitReached = "srq-limit-reached",
        /// Only now. [`Rule::qp`] is the number of the work queue.
        WqFatal = "wq-fatal",
        DeviceFatal = "device-fatal",
        PortActive = "port-active",
        PortError = "port-err",
        LidChange = "lid-change",
        PkeyChange = "pkey-change",
        SmChange = "sm-change",
        ClientReregister = "client-reregister",
        /// Only now.
        GidChange = "gid-change",
    }
}

named! {
    /// The kind of a work request or of a packet.
    Opcode {
        Send = "send",
        Write = "write",
        Read = "read",
        CompareSwap = "cmp-swap",
        FetchAdd = "fetch-add",
        Flush = "flush",
        AtomicWrite = "atomic-write",
        /// This and the next three are only work requests.
        Receive = "recv",
        Bind = "bind-mw",
        Invalidate = "local-inv",
        Register = "reg-mr",
        /// This and the rest are only packets. A NAK is an ACK too.
        Ack = "ack",
        ReadResponse = "read-response",
        AtomicAck = "atomic-ack",
        Cnp = "cnp",
    }
}

named! {
    /// The verbs that reach the driver and can fail. Those that destroy cannot: the RDMA core also
    /// calls them when a process exits.
    Verb {
        OpenDevice = "open_device",
        AllocPd = "alloc_pd",
        OpenXrcd = "open_xrcd",
        RegMr = "reg_mr",
        ReregMr = "rereg_mr",
        AllocMw = "alloc_mw",
        AllocDm = "alloc_dm",
        CreateAh = "create_ah",
        CreateCq = "create_cq",
        ResizeCq = "resize_cq",
        CreateSrq = "create_srq",
        ModifySrq = "modify_srq",
        CreateQp = "create_qp",
        ModifyQp = "modify_qp",
        AttachMcast = "attach_mcast",
        CreateWq = "create_wq",
        CreateFlow = "create_flow",
        /// For a session's QPs, and for a kernel caller's that the rule names.
        PostSend = "post_send",
        /// Only for kernel callers. A process posts receives without a system call.
        PostRecv = "post_recv",
    }
}

named! {
    /// The bits of [`Rule::selectors`]: the fields that must be equal.
    Selector {
        Device = "dev",
        Qp = "qp",
        Opcode = "opcode",
        Psn = "psn",
        WrId = "wr_id",
    }
}

named! {
    /// On which of its matches a rule fires. The comments say what [`Rule::period`] holds.
    Trigger {
        Always = "always",
        /// Which match, counted from 1.
        Nth = "nth",
        Every = "every",
        /// The chance, in units of 2^-32.
        Chance = "p",
        /// Once, as the rule is added to the machine's. For `PortDown` and `Event`; an event of a
        /// QP, a CQ or an SRQ needs [`Selector::Qp`]. Otherwise those two match send requests.
        Now = "now",
    }
}

named! {
    /// The objects that a session counts.
    Object {
        Pd = "PD",
        Mr = "MR",
        Cq = "CQ",
        Srq = "SRQ",
        Qp = "QP",
        Ah = "AH",
    }
}

words! {
    /// A limit of `u64::MAX` leaves the device's own.
    Settings {
        modes,
        seed,
        lacks,
        max_pd,
        max_mr,
        max_cq,
        max_srq,
        max_qp,
        max_ah,
        max_mr_size,
        max_msg_sz,
        max_cqe,
        max_qp_wr,
        /// Of one queue of a QP, which so holds the more WQEs the smaller they are.
        max_queue_bytes,
        max_send_sge,
        max_recv_sge,
        max_sge_rd,
        max_inline_data,
        max_srq_wr,
        max_srq_sge,
        max_qp_rd_atom,
        max_qp_init_rd_atom,
    }

    /// [`Rule::check`] says which are valid.
    Rule {
        action,
        argument,
        selectors,
        /// The index that `rdma dev` shows.
        device,
        qp,
        opcode,
        psn,
        wr_id,
        trigger,
        period,
        seed,
        /// The module counts these two.
        matched,
        fired,
    }

    /// Opens a record. The words of its kind follow, and then its data, padded to whole words.
    Head {
        /// [`Record::KIND`].
        kind,
        words,
        data_len,
        /// Nanoseconds on the real-time clock.
        time,
        device,
    }
}

/// The words of one kind of record.
pub(crate) trait Record: Words {
    const KIND: u64;
}

macro_rules! records {
    ($($(#[$doc:meta])* $kind:literal $type:ident { $($fields:tt)* })*) => {
        words! { $($(#[$doc])* $type { $($fields)* })* }
        $(impl Record for $type { const KIND: u64 = $kind; })*

        /// Any record.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Body { $($type($type),)* }

        impl Body {
            fn read(kind: u64, words: &mut impl Iterator<Item = u64>) -> Option<Self> {
                match kind {
                    $($kind => $type::read(words).map(Self::$type),)*
                    _ => None,
                }
            }
        }
    };
}

// Within a device, a QP goes by its number, an MR by its key, and a PD, CQ or SRQ by a serial
// that is never 0. A CQ's entries are numbered from 1. States, masks, access flags, statuses and
// QP types have their values of libibverbs. An SGE in the data is a `struct ibv_sge`.
records! {
    /// So many records did not fit into the log.
    0 Lost { count, }
    /// `rule` is an index into the rules. The other fields are 0 where they do not apply.
    1 Fired { rule, matched, qp, opcode, psn, wr_id, }
    /// A process has called a [`Verb`]. The data is the process's name.
    2 Called { verb, pid, }
    /// The data is the whole IP packet. Its UDP checksum is 0.
    3 Packet { qp, outgoing, }
    /// Also after a resize.
    4 CqCreated { cq, pid, entries, }
    /// Also after a resize. `cq` is 0 unless the SRQ has a CQ of its own.
    5 SrqCreated { srq, pid, pd, cq, max_wr, }
    /// The CQs and the SRQ are 0 if it has none.
    6 QpCreated { qp, pid, kind, pd, send_cq, recv_cq, srq, max_send_wr, max_recv_wr, }
    /// All attributes after a successful Modify QP, as they were set. `mtu` is in bytes, and for UD
    /// the port's. The data is the source GID and the destination GID.
    7 QpModified {
        qp, state, mask, dest_qp, mtu, rq_psn, sq_psn, max_rd_atomic, max_dest_rd_atomic, access,
        timeout, retry_cnt, rnr_retry, min_rnr_timer, qkey, hop_limit,
    }
    /// Also after a re-registration. `address` is in the process, and `iova` is what SGEs use.
    8 Registered { key, pid, pd, address, iova, len, access, }
    /// The process has unmapped these addresses of a pinned region.
    9 Unmapped { key, address, len, }
    /// An [`Object`] other than a PD or an AH is gone. `exiting` says that its process is too.
    10 Destroyed { object, number, exiting, }
    /// The process has polled the first `count` entries. It comes, if that has changed, before
    /// each [`SendPosted`], [`SendOverflow`] and [`ReceiveTaken`] of a QP with that CQ.
    11 Polled { cq, count, }
    /// `opcode` is an [`Opcode`]. `signaled` includes `sq_sig_all`. The data is the SGEs, of which
    /// an inline request has none.
    12 SendPosted {
        qp, wr_id, opcode, signaled, fenced, inline, has_imm, len, remote_addr, rkey,
    }
    /// A post has failed with `ENOMEM`, because `taken` slots are not yet covered by a polled
    /// completion. `unsignaled` of those are not covered by any signaled request.
    13 SendOverflow { qp, wr_id, taken, unsignaled, }
    /// The payload differs from what it was at the post. The request is the next to be sent.
    14 BufferChanged { qp, wr_id, }
    /// The oldest request has ended. `entry` is its CQE's number, or 0 if it has none.
    15 SendDone { qp, wr_id, status, entry, }
    /// A message, or a flush, has taken a receive, and left `queued` in its queue. `srq` is 0 for
    /// the QP's own. The data is the SGEs.
    16 ReceiveTaken { qp, srq, wr_id, queued, }
    /// `len` includes a datagram's GRH. `written` is 0 if it was a WRITE with immediate data.
    17 ReceiveDone { qp, cq, wr_id, status, len, written, entry, }
    18 CqOverflow { cq, }
    /// A counter of the QP has gone up. The data is its name in `rdma statistic`.
    19 Counted { qp, }
}

/// Splits the first record off `log`: its head, its body and its data.
pub(crate) fn next_record<'a>(log: &mut &'a [u8]) -> Option<(Head, Body, &'a [u8])> {
    let mut words = words_of(log);
    let head = Head::read(&mut words)?;
    let body = Body::read(head.kind, &mut words)?;
    let start = size_of::<Head>().checked_add((head.words as usize).checked_mul(8)?)?;
    let end = start.checked_add(head.data_len as usize)?;
    let data = log.get(start..end)?;
    *log = log.get(end.checked_next_multiple_of(8)?..)?;
    Some((head, body, data))
}
