// SPDX-License-Identifier: GPL-2.0

//! `ib_post_send` for kernel callers: writes the WQE that a provider would write for a process.

use kernel::prelude::*;

use super::Link;
use crate::os::rdma::types::{AddressVector, QpCap, SendFlags, WrOpcode};
use crate::os::rdma::{SendDetail, SendWr};
use crate::os::refusal::{ensure, refuse, OrRefuse};
use crate::queue::abi::{
    self, recast, AtomicOperands, BufferHead, DatagramOperands, KeyOperands, RdmaOperands, SendHead,
};
use crate::queue::ring::Producer;
use crate::roce::qp::Access;

/// Refuses the opcodes and flags of `struct ib_send_wr` that the driver does not support.
fn check_supported(request: &SendWr<'_, Link>) -> Result {
    const REGION_FLAGS: u32 = Access::FLUSH_PERSISTENT.0 | Access::ON_DEMAND.0;
    const WITHOUT_OPERANDS: [WrOpcode; 4] = [
        WrOpcode::SEND,
        WrOpcode::SEND_WITH_IMM,
        WrOpcode::SEND_WITH_INV,
        WrOpcode::LOCAL_INV,
    ];
    let reason = match request.detail {
        SendDetail::None if !WITHOUT_OPERANDS.contains(&request.opcode) => {
            "the opcode is not for RoCE, or the kernel's verbs have no struct for its operands"
        }
        SendDetail::Register(asked) if asked.access & REGION_FLAGS != 0 => {
            "a fast region is neither persistent nor paged on demand"
        }
        _ if request.flags.has(SendFlags::IP_CSUM) => "there is no checksum offload",
        _ => return Ok(()),
    };
    Err(refuse(EINVAL, reason))
}

/// Writes a kernel caller's request into the ring, as the provider would.
pub(super) fn post(producer: &mut Producer, cap: &QpCap, request: &SendWr<'_, Link>) -> Result {
    check_supported(request)?;
    let sges = u32::try_from(request.sges().len())?;
    let len = request
        .sges()
        .iter()
        .try_fold(0, |len: u32, sge| len.checked_add(sge.len))
        .or_refuse(EINVAL, "the message is longer than 4 GiB")?;
    let inline = request.inline_data();
    let fits = sges <= cap.max_send_sge && (inline.is_none() || len <= cap.max_inline_data);
    let reason = "the request has more buffers or inline data than its queue allows";
    ensure(fits, EINVAL, reason)?;
    let mut route = AddressVector::default();
    let operands = match request.detail {
        SendDetail::None => abi::Operands::default(),
        SendDetail::Rdma { address, key } => recast(RdmaOperands {
            address,
            key,
            ..Default::default()
        }),
        SendDetail::Atomic {
            address,
            key,
            compare_add,
            swap,
        } => recast(AtomicOperands {
            address,
            compare_add,
            swap,
            key,
            unused: 0,
        }),
        SendDetail::Datagram { ah, qpn, qkey } => {
            route = ah.attr.vector;
            recast(DatagramOperands {
                qpn,
                qkey,
                ..Default::default()
            })
        }
        SendDetail::Register(asked) => recast(KeyOperands {
            region: asked.region,
            ..Default::default()
        }),
    };
    let head = SendHead {
        wr_id: request.wr_id,
        remote_srq: request.remote_srq,
        opcode: request.opcode,
        flags: request.flags,
        imm_or_rkey: request.imm_or_rkey,
        operands,
    };
    producer.push(|slot| {
        let buffers = slot.skip(abi::SEND_BUFFERS);
        match inline {
            Some(pieces) => {
                _ = pieces.fold(buffers, |rest, piece| rest.skip(rest.copy_from(piece)))
            }
            None => _ = buffers.copy_from(request.sges().as_bytes().into()),
        }
        slot.store(abi::SEND_BUFFER_HEAD, BufferHead::new(len, sges))?;
        slot.store(abi::SEND_ROUTE, route)?;
        slot.store(0, head)
    })
}
