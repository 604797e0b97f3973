// SPDX-License-Identifier: GPL-2.0

//! What is shared with user space: `rdma_user_rxe.h` and our extension of it.
//!
//! The C structs are full of unions and of fields that the driver ignores. These are the parts that
//! it uses, as plain data, each checked against the headers at compile time.

use core::mem::{offset_of, size_of};

use kernel::prelude::*;
use zerocopy_derive::Immutable;

use super::limits::MAX_TAG_SGE;
use crate::os::c;
use crate::os::rdma::{Mapping, Sge, Udata};
use crate::os::refusal::OrRefuse;
use crate::roce::number::Mtu;
use crate::roce::qp::{Access, State};
use crate::roce::work::Status;

/// Refuses a command unless its context has agreed on `feature`.
///
/// The stock provider passes on requests for objects that it then has no verbs for.
pub(super) fn require_feature(udata: &Udata<'_>, feature: c::rxe_rs_feature) -> Result {
    (udata.extensions() & u64::from(feature) != 0)
        .then_some(())
        .or_refuse(
            EOPNOTSUPP,
            "this needs our provider, and raw packets need an Ethernet interface too",
        )
}

/// Declares a plain struct whose fields lie where the given fields of a C struct do.
macro_rules! mirror {
    ($(#[$doc:meta])* $name:ident = $c:ty { $($field:ident: $type:ty $(= $($c_field:ident).+)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
        #[repr(C)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }

        $($(static_assert!(offset_of!($name, $field) == offset_of!($c, $($c_field).+));)?)*
    };
}

/// Declares a [`mirror`] of the whole of a C struct.
macro_rules! mirror_all {
    ($(#[$doc:meta])* $name:ident = $c:ty { $($fields:tt)* }) => {
        mirror!($(#[$doc])* $name = $c { $($fields)* });
        static_assert!(size_of::<$name>() == size_of::<$c>());
    };
}

pub(crate) const VERSION: u32 = 2;

/// Offsets in a ring's header.
pub(crate) mod ring {
    use super::{c, offset_of};

    pub(crate) const LOG2_SLOT_SIZE: usize = offset_of!(c::rxe_queue_buf, log2_elem_size);
    pub(crate) const INDEX_MASK: usize = offset_of!(c::rxe_queue_buf, index_mask);
    pub(crate) const PRODUCER: usize = offset_of!(c::rxe_queue_buf, producer_index);
    pub(crate) const CONSUMER: usize = offset_of!(c::rxe_queue_buf, consumer_index);
    pub(crate) const POLLING: usize = c::RXE_RS_RING_POLLING as usize;
    pub(crate) const SLOTS: usize = offset_of!(c::rxe_queue_buf, data);
}

static_assert!(ring::POLLING == offset_of!(c::rxe_queue_buf, pad_3));

mirror! {
    /// The start of a send WQE.
    SendHead = c::rxe_send_wr {
        wr_id: u64 = wr_id,
        remote_srq: u32 = reserved,
        opcode: u32 = opcode,
        flags: u32 = send_flags,
        imm_or_rkey: u32 = ex,
        operands: Operands = wr,
    }
}

mirror! {
    /// A send WQE of a direct ring, up to its buffers.
    DirectHead = c::rxe_rs_wqe {
        wr_id: u64 = wr_id,
        opcode: u8 = opcode,
        flags: u8 = flags,
        count: u16 = count,
        imm_or_rkey: u32 = ex,
        operands: Operands = wr,
    }
}

static_assert!(size_of::<c::rxe_rs_wqe>() == 64 && ring::SLOTS % 64 == 0);
static_assert!(size_of::<DirectHead>() == offset_of!(c::rxe_rs_wqe, data));

/// One of the structs below, by opcode.
pub(crate) type Operands = [u64; 4];

/// Reads one form of operands as another.
pub(crate) fn recast<T: FromBytes + Default>(from: impl IntoBytes + zerocopy::Immutable) -> T {
    T::read_from_bytes(from.as_bytes()).unwrap_or_default()
}

/// Declares members of the union of operands, which both formats of WQE have.
macro_rules! operands {
    ($($(#[$doc:meta])* $name:ident = $member:ident { $($field:ident: $type:ty $(= $c_field:ident)?,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
        #[repr(C)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }

        static_assert!(size_of::<$name>() == size_of::<Operands>());
        $($(static_assert!(
            offset_of!(SendHead, operands).wrapping_add(offset_of!($name, $field))
                == offset_of!(c::rxe_send_wr, wr.$member.$c_field)
                && offset_of!(DirectHead, operands).wrapping_add(offset_of!($name, $field))
                    == offset_of!(c::rxe_rs_wqe, wr.$member.$c_field)
        );)?)*
    )*};
}

operands! {
    RdmaOperands = rdma {
        address: u64 = remote_addr,
        key: u32 = rkey,
        unused: [u32; 5],
    }
    AtomicOperands = atomic {
        address: u64 = remote_addr,
        compare_add: u64 = compare_add,
        swap: u64 = swap,
        key: u32 = rkey,
        unused: u32,
    }
    FlushOperands = flush {
        address: u64 = remote_addr,
        len: u32 = length,
        key: u32 = rkey,
        placement: u8 = type_,
        level: u8 = level,
        unused: [u8; 14],
    }
    DatagramOperands = ud {
        qpn: u32 = remote_qpn,
        qkey: u32 = remote_qkey,
        pkey_index: u32,
        ah: u32 = ah_num,
        unused: [u32; 4],
    }
    /// Binds a window. A kernel caller's fast registration takes this form too, without `window`.
    KeyOperands = mw {
        address: u64 = addr,
        len: u64 = length,
        region: u32 = mr_lkey,
        window: u32 = mw_rkey,
        key: u32 = rkey,
        access: u32 = access,
    }
}

/// The operands of a direct WQE as words, of which the last names an XRC initiator's remote SRQ.
pub(crate) type XrcOperands = [u32; 8];
static_assert!(
    offset_of!(c::rxe_rs_wqe, wr.xrc.remote_srqn) == size_of::<DirectHead>().wrapping_sub(4)
);

mirror_all! {
    /// Where a datagram goes, if its WQE names no address handle. `sl` is padding in C.
    GlobalRoute = c::rxe_global_route {
        dgid: [u8; 16] = dgid,
        flow_label: u32 = flow_label,
        sgid_index: u8 = sgid_index,
        hop_limit: u8 = hop_limit,
        traffic_class: u8 = traffic_class,
        sl: u8,
    }
}

mirror! {
    /// What precedes a WQE's list of buffers or its inline data.
    BufferHead = c::rxe_dma_info {
        len: u32 = length,
        unused: [u32; 2],
        sges: u32 = num_sge,
    }
}

pub(crate) const SEND_ROUTE: usize = offset_of!(c::rxe_send_wqe, wr.wr.ud.av.grh);
pub(crate) const SEND_BUFFER_HEAD: usize = offset_of!(c::rxe_send_wqe, dma);
pub(crate) const SEND_BUFFERS: usize = size_of::<c::rxe_send_wqe>();
pub(crate) const RECEIVE_ID: usize = offset_of!(c::rxe_recv_wqe, wr_id);
pub(crate) const RECEIVE_BUFFER_HEAD: usize = offset_of!(c::rxe_recv_wqe, dma);
pub(crate) const RECEIVE_BUFFERS: usize = size_of::<c::rxe_recv_wqe>();

mirror_all! {
    /// A completion.
    Cqe = c::ib_uverbs_wc {
        wr_id: u64 = wr_id,
        status: u32 = status,
        opcode: u32 = opcode,
        vendor_error: u32 = vendor_err,
        byte_len: u32 = byte_len,
        imm_or_rkey: u32 = ex,
        qp: u32 = qp_num,
        source_qp: u32 = src_qp,
        flags: u32 = wc_flags,
        unused: [u16; 2],
        sl: u8 = sl,
        path_bits: u8,
        port: u8 = port_num,
        reserved: u8,
    }
}

mirror_all! {
    CqeTag = c::rxe_rs_cqe_tag {
        tag: u64 = tag,
        context: u32 = app_ctx,
        reserved: u32,
    }
}

mirror_all! {
    CqeTime = c::rxe_rs_cqe_time {
        monotonic: u64 = monotonic,
        real: u64 = realtime,
    }
}

pub(crate) const CQE_TIME: usize = c::RXE_RS_CQE_TIME as usize;

/// `IBV_WC_WITH_INV`. The provider passes flags on unchanged, and the kernel's has another value.
pub(crate) const USER_WC_WITH_INVALIDATE: u32 = 1 << 3;

mirror_all! {
    /// Where to map a ring. It is the whole response to creating or resizing a completion queue.
    MapInfo = c::mminfo {
        offset: u64 = offset,
        size: u32 = size,
        reserved: u32,
    }
}

impl MapInfo {
    /// All zeros for a ring that does not exist.
    pub(crate) fn new(mapping: Option<&Mapping>) -> Result<Self> {
        let (offset, size) = mapping.map_or((0, 0), Mapping::location);
        Ok(Self {
            offset,
            size: size.try_into()?,
            reserved: 0,
        })
    }
}

mirror_all! {
    CreateQpResponse = c::rxe_create_qp_resp {
        receive: MapInfo = rq_mi,
        send: MapInfo = sq_mi,
    }
}

mirror_all! {
    CreateSrqResponse = c::rxe_create_srq_resp {
        ring: MapInfo = mi,
        number: u32 = srq_num,
        reserved: u32,
    }
}

mirror_all! {
    ModifySrqCommand = c::rxe_rs_modify_srq_cmd {
        map_info_address: u64 = mmap_info_addr,
        operations_address: u64 = ops_addr,
        operations: u32 = num_ops,
        reserved: u32 = reserved,
    }
}

mirror_all! {
    TagOperation = c::rxe_rs_tag_op {
        handle: u32 = handle,
        done: u32 = done,
        wr_id: u64 = wr_id,
        opcode: u32 = opcode,
        flags: u32 = flags,
        handled: u32 = unexpected_cnt,
        sge_count: u32 = num_sge,
        receive_id: u64 = recv_wr_id,
        tag: u64 = tag,
        mask: u64 = mask,
        sges: [Sge; MAX_TAG_SGE] = sge,
    }
}

mirror_all! {
    /// Memory that a process offers for a ring, unless it is all zeros.
    RingPlace = c::rxe_rs_ring_place {
        address: u64 = addr,
        len: u64 = length,
    }
}

mirror_all! {
    CreateQueueCommand = c::rxe_rs_create_queue_cmd {
        ring: RingPlace = ring,
        flags: u64 = flags,
    }
}

mirror_all! {
    ReceiveHash = c::rxe_rs_rx_hash {
        function: u32 = function,
        fields: u32 = fields,
        key: [[u8; 4]; 10] = key,
    }
}

mirror_all! {
    CreateQpCommand = c::rxe_rs_create_qp_cmd {
        send: RingPlace = sq,
        receive: RingPlace = rq,
        flags: u64 = flags,
        hash: ReceiveHash = rx_hash,
    }
}

mirror_all! {
    CreateAhResponse = c::rxe_create_ah_resp {
        number: u32 = ah_num,
        reserved: u32,
    }
}

mirror_all! {
    OpenCommand = c::rxe_rs_alloc_context_cmd {
        features: u64 = features,
        reserved: u64 = reserved,
    }
}

mirror_all! {
    OpenResponse = c::rxe_rs_alloc_context_resp {
        features: u64 = features,
        reserved: u64 = reserved,
    }
}

/// The protocol core spells these values out, since it cannot see the headers.
macro_rules! same_values {
    ($($ours:expr => $theirs:ident,)*) => {
        $(static_assert!($ours as u32 == c::$theirs as u32);)*
    };
}

same_values! {
    Status::Success => IB_WC_SUCCESS,
    Status::LocalLength => IB_WC_LOC_LEN_ERR,
    Status::LocalOperation => IB_WC_LOC_QP_OP_ERR,
    Status::LocalProtection => IB_WC_LOC_PROT_ERR,
    Status::Flushed => IB_WC_WR_FLUSH_ERR,
    Status::WindowBind => IB_WC_MW_BIND_ERR,
    Status::BadResponse => IB_WC_BAD_RESP_ERR,
    Status::LocalAccess => IB_WC_LOC_ACCESS_ERR,
    Status::RemoteInvalidRequest => IB_WC_REM_INV_REQ_ERR,
    Status::RemoteAccess => IB_WC_REM_ACCESS_ERR,
    Status::RemoteOperation => IB_WC_REM_OP_ERR,
    Status::RetryExceeded => IB_WC_RETRY_EXC_ERR,
    Status::RnrRetryExceeded => IB_WC_RNR_RETRY_EXC_ERR,
    State::Reset => IB_QPS_RESET,
    State::Init => IB_QPS_INIT,
    State::ReadyToReceive => IB_QPS_RTR,
    State::ReadyToSend => IB_QPS_RTS,
    State::SendDrain => IB_QPS_SQD,
    State::SendError => IB_QPS_SQE,
    State::Error => IB_QPS_ERR,
    Mtu::B256 => IB_MTU_256,
    Mtu::B4096 => IB_MTU_4096,
    Access::LOCAL_WRITE.0 => IB_ACCESS_LOCAL_WRITE,
    Access::REMOTE_WRITE.0 => IB_ACCESS_REMOTE_WRITE,
    Access::REMOTE_READ.0 => IB_ACCESS_REMOTE_READ,
    Access::REMOTE_ATOMIC.0 => IB_ACCESS_REMOTE_ATOMIC,
    Access::BIND_WINDOW.0 => IB_ACCESS_MW_BIND,
    Access::ZERO_BASED.0 => IB_ZERO_BASED,
    Access::flush(1).0 => IB_ACCESS_FLUSH_GLOBAL,
    Access::flush(2).0 => IB_ACCESS_FLUSH_PERSISTENT,
}
