// SPDX-License-Identifier: GPL-2.0

//! Decodes a send WQE, in rdma_rxe's format or in that of a direct ring, by one table of opcodes.

use core::mem::size_of;

use kernel::prelude::*;

use super::abi::{
    self, recast, AtomicOperands, BufferHead, DirectHead, FlushOperands, GlobalRoute, RdmaOperands,
    SendHead, XrcOperands,
};
use crate::memory::total_len;
use crate::os::c;
use crate::os::rdma::Sge;
use crate::os::span::{Span, SpanMut};
use crate::roce::number::Key;
use crate::roce::opcode::{ImmOrInv, Operation::*};
use crate::roce::work::{LocalVerb::*, Request, Status, Verb};

const INLINE: u32 = c::IB_SEND_INLINE as u32;
const CHECKSUM: u32 = c::IB_SEND_IP_CSUM as u32;
const DIRECT_FLAGS: u32 =
    (c::IB_SEND_FENCE | c::IB_SEND_SIGNALED | c::IB_SEND_SOLICITED) as u32 | INLINE;

/// Which member of a WQE's union `wr` says where in the peer's memory the request goes.
enum RemoteOperands {
    None,
    Rdma,
    Atomic,
    Flush,
}

/// Generates the look-ups in both directions from the table below.
macro_rules! opcodes {
    ($($wr:ident => $kind:ident($verb:path), $imm_or_inv:ident, $remote:ident, $wc:ident, $len:expr;)*) => {
        #[inline]
        fn look_up(opcode: u32) -> Option<(Verb, ImmOrInv, RemoteOperands)> {
            match opcode {
                $(c::$wr => Some((Verb::$kind($verb), ImmOrInv::$imm_or_inv, RemoteOperands::$remote)),)*
                _ => None,
            }
        }

        /// The `opcode` and the `byte_len` of a request's CQE.
        #[inline]
        pub(super) fn completion_of(request: &Request) -> (u32, u32) {
            let (opcode, len) = match (request.verb, request.imm_or_inv) {
                $((Verb::$kind($verb), ImmOrInv::$imm_or_inv) => (c::$wc, $len),)*
                _ => (c::IB_WC_SEND, None),
            };
            (opcode, len.unwrap_or(request.reth.len))
        }
    };
}

// For each opcode of a WR: its verb, its ImmDt or IETH, its remote operands, the opcode of its CQE,
// and the CQE's `byte_len` if that is not the length of the message.
opcodes! {
    IB_WR_SEND                 => Remote(Send),        None,       None,   IB_WC_SEND,         None;
    IB_WR_SEND_WITH_IMM        => Remote(Send),        Immediate,  None,   IB_WC_SEND,         None;
    IB_WR_SEND_WITH_INV        => Remote(Send),        Invalidate, None,   IB_WC_SEND,         None;
    IB_WR_RDMA_WRITE           => Remote(Write),       None,       Rdma,   IB_WC_RDMA_WRITE,   None;
    IB_WR_RDMA_WRITE_WITH_IMM  => Remote(Write),       Immediate,  Rdma,   IB_WC_RDMA_WRITE,   None;
    IB_WR_RDMA_READ            => Remote(Read),        None,       Rdma,   IB_WC_RDMA_READ,    None;
    IB_WR_ATOMIC_CMP_AND_SWP   => Remote(CompareSwap), None,       Atomic, IB_WC_COMP_SWAP,    Some(8);
    IB_WR_ATOMIC_FETCH_AND_ADD => Remote(FetchAdd),    None,       Atomic, IB_WC_FETCH_ADD,    Some(8);
    IB_WR_FLUSH                => Remote(Flush),       None,       Flush,  IB_WC_FLUSH,        None;
    IB_WR_ATOMIC_WRITE         => Remote(AtomicWrite), None,       Rdma,   IB_WC_ATOMIC_WRITE, Some(8);
    IB_WR_LOCAL_INV            => Local(Invalidate),   None,       None,   IB_WC_LOCAL_INV,    Some(0);
    IB_WR_REG_MR               => Local(Register),     None,       None,   IB_WC_REG_MR,       Some(0);
    IB_WR_BIND_MW              => Local(Bind),         None,       None,   IB_WC_BIND_MW,      Some(0);
}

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
            Verb::Remote(Flush) => {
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
        request.reth.len = total_len(list);
        Ok(Shape::List { sges: sges as u16 })
    }
}

#[inline]
fn decode_verb(head: &SendHead, request: &mut Request) -> Result<(), Status> {
    let (verb, imm_or_inv, remote) = look_up(head.opcode).ok_or(Status::LocalOperation)?;
    (request.verb, request.imm_or_inv) = (verb, imm_or_inv);
    request.imm_or_rkey = if request.imm_or_inv == ImmOrInv::Immediate {
        u32::from_be(head.imm_or_rkey)
    } else {
        head.imm_or_rkey
    };
    let (address, key) = match remote {
        RemoteOperands::Rdma => {
            let operands: RdmaOperands = recast(head.operands);
            (operands.address, operands.key)
        }
        RemoteOperands::Atomic => {
            let operands: AtomicOperands = recast(head.operands);
            (request.operand, request.compare) = match verb {
                Verb::Remote(FetchAdd) => (operands.compare_add, 0),
                _ => (operands.swap, operands.compare_add),
            };
            (operands.address, operands.key)
        }
        RemoteOperands::Flush => {
            let operands: FlushOperands = recast(head.operands);
            if operands.level > 0x03 || operands.placement > 0x0f {
                return Err(Status::LocalOperation);
            }
            request.flush = (operands.level << 4) | operands.placement;
            (operands.address, operands.key)
        }
        RemoteOperands::None => (0, 0),
    };
    (request.reth.va, request.reth.rkey) = (address, Key(key));
    Ok(())
}
