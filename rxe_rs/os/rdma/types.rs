// SPDX-License-Identifier: GPL-2.0

//! The enums and flags of the verbs, as Rust types.
//!
//! Each wraps the C value and may hold any other number too, since most are read from a command or
//! a mapped WQE. So a `match` on one always needs an arm for unknown values.

use kernel::prelude::*;
use zerocopy_derive::Immutable;

use super::bindings;

/// A `struct ib_qp_cap` and a `struct ib_srq_attr`. They hold nothing but sizes.
pub(crate) use bindings::{ib_qp_cap as QpCap, ib_srq_attr as SrqAttr};

/// Declares types for C enums.
macro_rules! enums {
    ($($(#[$doc:meta])* $name:ident($repr:ty) { $($value:ident = $c:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
        #[repr(transparent)]
        pub(crate) struct $name(pub(crate) $repr);

        impl $name {
            $(pub(crate) const $value: Self = Self(bindings::$c as $repr);)*
        }
    )*};
}

/// Declares types for sets of C flags. The default is the empty set.
macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident($repr:ty) $values:tt)*) => {$(
        enums!($(#[$doc])* $name($repr) $values);

        #[allow(dead_code)]
        impl $name {
            /// Whether any of `flags` is set.
            #[inline]
            pub(crate) fn has(self, flags: Self) -> bool {
                self.0 & flags.0 != 0
            }

            /// These flags if `condition` holds, and otherwise none.
            #[inline]
            pub(crate) fn when(self, condition: bool) -> Self {
                Self(if condition { self.0 } else { 0 })
            }

            #[inline]
            pub(crate) fn without(self, flags: Self) -> Self {
                Self(self.0 & !flags.0)
            }

            /// Whether no flag is set but those in `known`.
            #[inline]
            pub(crate) fn is_within(self, known: Self) -> bool {
                self.0 & !known.0 == 0
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }
    )*};
}

enums! {
    /// `enum ib_qp_type`
    QpType(u32) {
        GSI = IB_QPT_GSI,
        RC = IB_QPT_RC,
        UC = IB_QPT_UC,
        UD = IB_QPT_UD,
        RAW_PACKET = IB_QPT_RAW_PACKET,
        XRC_INI = IB_QPT_XRC_INI,
        XRC_TGT = IB_QPT_XRC_TGT,
    }
    /// The part of `enum ib_event_type` that concerns a QP.
    QpEvent(u32) {
        COMM_EST = IB_EVENT_COMM_EST,
        SQ_DRAINED = IB_EVENT_SQ_DRAINED,
        REQ_ERR = IB_EVENT_QP_REQ_ERR,
        ACCESS_ERR = IB_EVENT_QP_ACCESS_ERR,
        FATAL = IB_EVENT_QP_FATAL,
        LAST_WQE_REACHED = IB_EVENT_QP_LAST_WQE_REACHED,
    }
    /// `enum ib_wr_opcode`
    WrOpcode(u32) {
        SEND = IB_WR_SEND,
        SEND_WITH_IMM = IB_WR_SEND_WITH_IMM,
        SEND_WITH_INV = IB_WR_SEND_WITH_INV,
        RDMA_WRITE = IB_WR_RDMA_WRITE,
        RDMA_WRITE_WITH_IMM = IB_WR_RDMA_WRITE_WITH_IMM,
        RDMA_READ = IB_WR_RDMA_READ,
        RDMA_READ_WITH_INV = IB_WR_RDMA_READ_WITH_INV,
        ATOMIC_CMP_AND_SWP = IB_WR_ATOMIC_CMP_AND_SWP,
        ATOMIC_FETCH_AND_ADD = IB_WR_ATOMIC_FETCH_AND_ADD,
        ATOMIC_WRITE = IB_WR_ATOMIC_WRITE,
        FLUSH = IB_WR_FLUSH,
        LOCAL_INV = IB_WR_LOCAL_INV,
        REG_MR = IB_WR_REG_MR,
        BIND_MW = IB_WR_BIND_MW,
    }
    /// `enum ib_wc_opcode`, and libibverbs' opcodes for tag matching.
    WcOpcode(u32) {
        SEND = IB_WC_SEND,
        RDMA_WRITE = IB_WC_RDMA_WRITE,
        RDMA_READ = IB_WC_RDMA_READ,
        COMP_SWAP = IB_WC_COMP_SWAP,
        FETCH_ADD = IB_WC_FETCH_ADD,
        ATOMIC_WRITE = IB_WC_ATOMIC_WRITE,
        FLUSH = IB_WC_FLUSH,
        LOCAL_INV = IB_WC_LOCAL_INV,
        REG_MR = IB_WC_REG_MR,
        BIND_MW = IB_WC_BIND_MW,
        RECV = IB_WC_RECV,
        RECV_RDMA_WITH_IMM = IB_WC_RECV_RDMA_WITH_IMM,
        TM_ADD = RXE_RS_WC_TM_ADD,
        TM_DEL = RXE_RS_WC_TM_DEL,
        TM_SYNC = RXE_RS_WC_TM_SYNC,
        TM_RECV = RXE_RS_WC_TM_RECV,
        TM_NO_TAG = RXE_RS_WC_TM_NO_TAG,
    }
    /// `enum rdma_network_type`
    NetworkType(u16) { IPV4 = RDMA_NETWORK_IPV4, IPV6 = RDMA_NETWORK_IPV6 }
    /// `enum ib_mig_state`
    MigState(u32) { MIGRATED = IB_MIG_MIGRATED }
    /// `enum ib_mw_type`
    MwType(u32) { TYPE_1 = IB_MW_TYPE_1, TYPE_2 = IB_MW_TYPE_2 }
    /// `enum ib_wq_type`
    WqType(u32) { RQ = IB_WQT_RQ }
    /// `enum ib_wq_state`
    WqState(u32) { RESET = IB_WQS_RESET, RDY = IB_WQS_RDY, ERR = IB_WQS_ERR }
    /// `enum ib_flow_attr_type`
    FlowType(u32) {
        NORMAL = IB_FLOW_ATTR_NORMAL,
        ALL_DEFAULT = IB_FLOW_ATTR_ALL_DEFAULT,
        MC_DEFAULT = IB_FLOW_ATTR_MC_DEFAULT,
    }
    /// `enum rdma_driver_id`
    DriverId(u32) { RXE = RDMA_DRIVER_RXE }
    /// `enum ib_atomic_cap`
    AtomicCap(u32) { HCA = IB_ATOMIC_HCA }
    /// `enum rxe_rs_tag_opcode`
    TagOpcode(u32) { ADD = RXE_RS_TAG_ADD, DEL = RXE_RS_TAG_DEL, SYNC = RXE_RS_TAG_SYNC }
    /// `enum rxe_rs_hash_function`
    HashFunction(u32) { TOEPLITZ = RXE_RS_HASH_TOEPLITZ }
}

flags! {
    /// `enum ib_send_flags`
    SendFlags(u32) {
        FENCE = IB_SEND_FENCE,
        SIGNALED = IB_SEND_SIGNALED,
        SOLICITED = IB_SEND_SOLICITED,
        INLINE = IB_SEND_INLINE,
        IP_CSUM = IB_SEND_IP_CSUM,
    }
    /// `enum ib_wc_flags`, and libibverbs' flags for tag matching, which reuse some of its bits.
    WcFlags(u32) {
        GRH = IB_WC_GRH,
        WITH_IMM = IB_WC_WITH_IMM,
        WITH_INVALIDATE = IB_WC_WITH_INVALIDATE,
        WITH_VLAN = IB_WC_WITH_VLAN,
        WITH_NETWORK_HDR_TYPE = IB_WC_WITH_NETWORK_HDR_TYPE,
        TM_SYNC_REQ = RXE_RS_WC_TM_SYNC_REQ,
        TM_MATCH = RXE_RS_WC_TM_MATCH,
        TM_DATA_VALID = RXE_RS_WC_TM_DATA_VALID,
    }
    /// `enum ib_qp_attr_mask`
    QpMask(u32) {
        STATE = IB_QP_STATE,
        CUR_STATE = IB_QP_CUR_STATE,
        PKEY_INDEX = IB_QP_PKEY_INDEX,
        PORT = IB_QP_PORT,
        AV = IB_QP_AV,
        PATH_MTU = IB_QP_PATH_MTU,
        TIMEOUT = IB_QP_TIMEOUT,
        RETRY_CNT = IB_QP_RETRY_CNT,
        RNR_RETRY = IB_QP_RNR_RETRY,
        RQ_PSN = IB_QP_RQ_PSN,
        SQ_PSN = IB_QP_SQ_PSN,
        MAX_QP_RD_ATOMIC = IB_QP_MAX_QP_RD_ATOMIC,
        MAX_DEST_RD_ATOMIC = IB_QP_MAX_DEST_RD_ATOMIC,
        MIN_RNR_TIMER = IB_QP_MIN_RNR_TIMER,
        PATH_MIG_STATE = IB_QP_PATH_MIG_STATE,
        DEST_QPN = IB_QP_DEST_QPN,
    }
    /// `enum ib_srq_attr_mask`
    SrqMask(u32) { MAX_WR = IB_SRQ_MAX_WR, LIMIT = IB_SRQ_LIMIT }
    /// `enum ib_mr_rereg_flags`
    ReregFlags(u32) { TRANS = IB_MR_REREG_TRANS, ACCESS = IB_MR_REREG_ACCESS }
    /// `enum ib_uverbs_ex_create_cq_flags`
    CqFlags(u32) { TIMESTAMP_COMPLETION = IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION }
    /// `enum ib_flow_flags`
    FlowFlags(u32) { DONT_TRAP = IB_FLOW_ATTR_FLAGS_DONT_TRAP }
    /// `enum ib_device_cap_flags`
    DeviceCaps(u64) {
        BAD_PKEY_CNTR = IB_DEVICE_BAD_PKEY_CNTR,
        BAD_QKEY_CNTR = IB_DEVICE_BAD_QKEY_CNTR,
        UD_AV_PORT_ENFORCE = IB_DEVICE_UD_AV_PORT_ENFORCE,
        PORT_ACTIVE_EVENT = IB_DEVICE_PORT_ACTIVE_EVENT,
        SYS_IMAGE_GUID = IB_DEVICE_SYS_IMAGE_GUID,
        RC_RNR_NAK_GEN = IB_DEVICE_RC_RNR_NAK_GEN,
        SRQ_RESIZE = IB_DEVICE_SRQ_RESIZE,
        MEM_WINDOW = IB_DEVICE_MEM_WINDOW,
        MEM_WINDOW_TYPE_2B = IB_DEVICE_MEM_WINDOW_TYPE_2B,
        MEM_MGT_EXTENSIONS = IB_DEVICE_MEM_MGT_EXTENSIONS,
        FLUSH_GLOBAL = IB_DEVICE_FLUSH_GLOBAL,
        ATOMIC_WRITE = IB_DEVICE_ATOMIC_WRITE,
        XRC = IB_DEVICE_XRC,
        MANAGED_FLOW_STEERING = IB_DEVICE_MANAGED_FLOW_STEERING,
    }
    /// `enum ib_kernel_cap_flags`
    KernelCaps(u64) { ON_DEMAND_PAGING = IBK_ON_DEMAND_PAGING }
    /// `enum ib_port_capability_mask_bits`
    PortCaps(u32) { CM_SUP = IB_PORT_CM_SUP }
    /// `enum ib_tm_cap_flags`
    TmCaps(u32) { RNDV_RC = IB_TM_CAP_RNDV_RC }
    /// `enum ib_odp_general_cap_bits`
    OdpCaps(u64) { SUPPORT = IB_ODP_SUPPORT, IMPLICIT = IB_ODP_SUPPORT_IMPLICIT }
    /// `enum ib_odp_transport_cap_bits`
    OdpOps(u32) {
        SEND = IB_ODP_SUPPORT_SEND,
        RECV = IB_ODP_SUPPORT_RECV,
        SRQ_RECV = IB_ODP_SUPPORT_SRQ_RECV,
        WRITE = IB_ODP_SUPPORT_WRITE,
        READ = IB_ODP_SUPPORT_READ,
        ATOMIC = IB_ODP_SUPPORT_ATOMIC,
        FLUSH = IB_ODP_SUPPORT_FLUSH,
        ATOMIC_WRITE = IB_ODP_SUPPORT_ATOMIC_WRITE,
    }
    /// `enum rxe_rs_feature`
    Features(u64) {
        XRC = RXE_RS_FEATURE_XRC,
        POLLING = RXE_RS_FEATURE_POLLING,
        TAGS = RXE_RS_FEATURE_TAGS,
        TIMESTAMPS = RXE_RS_FEATURE_TIMESTAMPS,
        DEVICE_MEMORY = RXE_RS_FEATURE_DEVICE_MEMORY,
        USER_RINGS = RXE_RS_FEATURE_USER_RINGS,
        DIRECT = RXE_RS_FEATURE_DIRECT,
        RAW = RXE_RS_FEATURE_RAW,
        DOORBELL = RXE_RS_FEATURE_DOORBELL,
    }
    /// `enum rxe_rs_queue_flags`
    QueueFlags(u64) { DIRECT = RXE_RS_QUEUE_DIRECT }
    /// `enum rxe_rs_tag_flags`
    TagFlags(u32) { SIGNALED = RXE_RS_TAG_SIGNALED, COUNTED = RXE_RS_TAG_COUNTED }
}
