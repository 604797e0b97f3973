// SPDX-License-Identifier: GPL-2.0

//! Decodes a send WQE, in the format of rdma_rxe or in that of a direct ring.

use core::mem::size_of;

use kernel::prelude::*;

use super::abi::{
    self, recast, AtomicOperands, BufferHead, DirectHead, FlushOperands, GlobalRoute, RdmaOperands,
    SendHead, XrcOperands,
};
use super::receive_queue::capacity;
use crate::os::c;
use crate::os::rdma::Sge;
use crate::os::span::{Span, SpanMut};
use crate::roce::number::Key;
use crate::roce::opcode::{ImmOrInv, Operation};
use crate::roce::work::{LocalVerb, Request, Status, Verb};

const INLINE: u32 = c::IB_SEND_INLINE as u32;
const CHECKSUM: u32 = c::IB_SEND_IP_CSUM as u32;
const DIRECT_FLAGS: u32 =
    (c::IB_SEND_FENCE | c::IB_SEND_SIGNALED | c::IB_SEND_SOLICITED) as u32 | INLINE;

/// What a WQE's buffers have become in private storage.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Inline { bytes: u16 },
    List { sges: u16 },
    Tagged { sges: u16 },
}

/// A WQE whose fixed part has been copied. No byte of it is read twice.
pub(super) struct Wqe<'a> {
    pub(super) head: SendHead,
    /// Of the inline data, or of the range to flush.
    len: u32,
    sges: u32,
    buffers: Span<'a>,
    /// The slot, unless it is in a direct ring.
    classic: Option<Span<'a>>,
}

impl<'a> Wqe<'a> {
    #[inline]
    pub(super) fn classic(slot: Span<'a>) -> Option<Self> {
        let BufferHead { len, sges, .. } = slot.load(abi::SEND_BUFFER_HEAD)?;
        Some(Self {
            head: slot.load(0)?,
            len,
            sges,
            buffers: slot.skip(abi::SEND_BUFFERS),
            classic: Some(slot),
        })
    }

    #[inline]
    pub(super) fn direct(slot: Span<'a>) -> Option<Self> {
        let direct: DirectHead = slot.load(0)?;
        let [.., remote_srq]: XrcOperands = recast(direct.operands);
        let head = SendHead {
            wr_id: direct.wr_id,
            remote_srq,
            opcode: direct.opcode.into(),
            flags: direct.flags.into(),
            imm_or_rkey: direct.imm_or_rkey,
            operands: direct.operands,
        };
        let (len, sges) = match head.opcode {
            c::IB_WR_FLUSH => (recast::<FlushOperands>(head.operands).len, 0),
            _ if head.flags & INLINE != 0 => (direct.count.into(), 0),
            _ => (0, direct.count.into()),
        };
        Some(Self {
            head,
            len,
            sges,
            buffers: slot.skip(size_of::<DirectHead>()),
            classic: None,
        })
    }

    /// The address of a datagram that names no address handle. A direct WQE has no room for one.
    pub(super) fn route(&self) -> Option<GlobalRoute> {
        self.classic?.load(abi::SEND_ROUTE)
    }

    /// Fills in `request`, and copies the list or the inline data into `storage`.
    #[inline]
    pub(super) fn decode(
        &self,
        request: &mut Request,
        storage: &mut [Sge],
    ) -> Result<Shape, Status> {
        let flags = self.head.flags;
        request.wr_id = self.head.wr_id;
        request.signaled = flags & c::IB_SEND_SIGNALED as u32 != 0;
        request.solicited = flags & c::IB_SEND_SOLICITED as u32 != 0;
        request.fenced = flags & c::IB_SEND_FENCE as u32 != 0;
        // There is no checksum offload. In its own format, rdma_rxe ignores undefined flags.
        if flags & self.classic.map_or(!DIRECT_FLAGS, |_| CHECKSUM) != 0 {
            return Err(Status::LocalOperation);
        }
        decode_verb(&self.head, request)?;
        self.copy_buffers(request, storage)
    }

    /// Also sets the request's length.
    #[inline]
    fn copy_buffers(&self, request: &mut Request, storage: &mut [Sge]) -> Result<Shape, Status> {
        let Self { len, sges, .. } = *self;
        let operation = match request.verb {
            Verb::Remote(Operation::Flush) => {
                request.reth.len = len;
                return Ok(Shape::List { sges: 0 });
            }
            Verb::Local(_) => return Ok(Shape::List { sges: 0 }),
            Verb::Remote(operation) => operation,
        };
        // The stock provider's extended interface marks inline data only by a length without a list.
        if self.head.flags & INLINE != 0 || (sges == 0 && len > 0) {
            let bytes = storage
                .as_mut_bytes()
                .get_mut(..len as usize)
                .ok_or(Status::LocalLength)?;
            SpanMut::from(bytes).copy_from(self.buffers);
            request.reth.len = len;
            return operation
                .has_payload()
                .then_some(Shape::Inline { bytes: len as u16 })
                .ok_or(Status::LocalOperation);
        }
        let list = storage
            .get_mut(..sges as usize)
            .ok_or(Status::LocalOperation)?;
        SpanMut::from(list.as_mut_bytes()).copy_from(self.buffers);
        // The stock provider's own sum is wrong when the entries differ in length.
        request.reth.len = capacity(list);
        Ok(Shape::List { sges: sges as u16 })
    }
}

#[inline]
fn decode_verb(head: &SendHead, request: &mut Request) -> Result<(), Status> {
    use Operation::*;

    (request.verb, request.imm_or_inv) = match head.opcode {
        c::IB_WR_SEND => (Verb::Remote(Send), ImmOrInv::None),
        c::IB_WR_SEND_WITH_IMM => (Verb::Remote(Send), ImmOrInv::Immediate),
        c::IB_WR_SEND_WITH_INV => (Verb::Remote(Send), ImmOrInv::Invalidate),
        c::IB_WR_RDMA_WRITE => (Verb::Remote(Write), ImmOrInv::None),
        c::IB_WR_RDMA_WRITE_WITH_IMM => (Verb::Remote(Write), ImmOrInv::Immediate),
        c::IB_WR_RDMA_READ => (Verb::Remote(Read), ImmOrInv::None),
        c::IB_WR_ATOMIC_CMP_AND_SWP => (Verb::Remote(CompareSwap), ImmOrInv::None),
        c::IB_WR_ATOMIC_FETCH_AND_ADD => (Verb::Remote(FetchAdd), ImmOrInv::None),
        c::IB_WR_FLUSH => (Verb::Remote(Flush), ImmOrInv::None),
        c::IB_WR_ATOMIC_WRITE => (Verb::Remote(AtomicWrite), ImmOrInv::None),
        c::IB_WR_LOCAL_INV => (Verb::Local(LocalVerb::Invalidate), ImmOrInv::None),
        c::IB_WR_REG_MR => (Verb::Local(LocalVerb::Register), ImmOrInv::None),
        c::IB_WR_BIND_MW => (Verb::Local(LocalVerb::Bind), ImmOrInv::None),
        _ => return Err(Status::LocalOperation),
    };
    request.imm_or_rkey = if request.imm_or_inv == ImmOrInv::Immediate {
        u32::from_be(head.imm_or_rkey)
    } else {
        head.imm_or_rkey
    };
    let (address, key) = match request.verb {
        Verb::Remote(Write | Read | AtomicWrite) => {
            let operands: RdmaOperands = recast(head.operands);
            (operands.address, operands.key)
        }
        Verb::Remote(operation @ (CompareSwap | FetchAdd)) => {
            let operands: AtomicOperands = recast(head.operands);
            (request.operand, request.compare) = match operation {
                FetchAdd => (operands.compare_add, 0),
                _ => (operands.swap, operands.compare_add),
            };
            (operands.address, operands.key)
        }
        Verb::Remote(Flush) => {
            let operands: FlushOperands = recast(head.operands);
            if operands.level > 0x03 || operands.placement > 0x0f {
                return Err(Status::LocalOperation);
            }
            request.flush = (operands.level << 4) | operands.placement;
            (operands.address, operands.key)
        }
        _ => (0, 0),
    };
    (request.reth.va, request.reth.rkey) = (address, Key(key));
    Ok(())
}
