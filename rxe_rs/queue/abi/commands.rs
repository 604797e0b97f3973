// SPDX-License-Identifier: GPL-2.0

//! The driver data (`udata`) of the uverbs commands and of their responses.

use core::mem::{offset_of, size_of};

use kernel::prelude::*;
use zerocopy_derive::Immutable;

use crate::os::c;
use crate::os::rdma::{Mapping, Sge, Udata};
use crate::os::refusal::OrRefuse;
use crate::queue::limits::MAX_TAG_SGE;

/// Refuses a command unless its context has agreed on `feature`.
///
/// The stock provider passes on requests for objects that it then has no verbs for.
pub(crate) fn require_feature(udata: &Udata<'_>, feature: c::rxe_rs_feature) -> Result {
    (udata.extensions() & u64::from(feature) != 0)
        .then_some(())
        .or_refuse(
            EOPNOTSUPP,
            "this needs our provider, and raw packets need an Ethernet interface too",
        )
}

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
