// SPDX-License-Identifier: GPL-2.0

//! The send queue, behind both posting interfaces.
//!
//! Requests are staged in vacant slots, where the driver does not look, and then published together.
//! So a request that turns out to be wrong leaves no trace.

use super::{copy_list, describe};
use crate::ffi::c;
use crate::ffi::ring::{Ring, Space};
use crate::{require, Result, EINVAL, ENOMEM};

#[derive(Clone, Copy, Default)]
pub(crate) struct Remote {
    pub(crate) address: u64,
    pub(crate) key: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Bind {
    pub(crate) address: u64,
    pub(crate) len: u64,
    pub(crate) region: u32,
    pub(crate) window: u32,
    pub(crate) new_key: u32,
    pub(crate) access: u32,
}

/// What a request needs beyond its opcode and its buffers.
#[derive(Clone, Copy)]
pub(crate) enum Operands {
    None,
    Rdma(Remote),
    Atomic {
        remote: Remote,
        compare_add: u64,
        swap: u64,
    },
    Flush {
        remote: Remote,
        len: u32,
        placement: u8,
        level: u8,
    },
    Bind(Bind),
}

#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) id: u64,
    pub(crate) flags: u32,
    pub(crate) opcode: c::ibv_wr_opcode,
    /// The immediate data, or the key to invalidate.
    pub(crate) extra: u32,
    pub(crate) operands: Operands,
}

/// The opcodes, as bits, that a type of queue pair takes.
pub(crate) fn opcodes(kind: c::ibv_qp_type) -> u32 {
    const UD: u32 = (1 << c::IBV_WR_SEND) | (1 << c::IBV_WR_SEND_WITH_IMM);
    const UC: u32 = UD | LOCAL | WITH_PAYLOAD;
    const XRC: u32 = UC | WITH_RESPONSE;
    const RC: u32 = XRC | (1 << c::IBV_WR_FLUSH) | (1 << c::IBV_WR_ATOMIC_WRITE);
    match kind {
        c::IBV_QPT_UD => UD,
        c::IBV_QPT_UC => UC,
        c::IBV_QPT_XRC_SEND => XRC,
        c::IBV_QPT_RC => RC,
        _ => 0,
    }
}

const LOCAL: u32 = (1 << c::IBV_WR_LOCAL_INV) | (1 << c::IBV_WR_BIND_MW);
const WITH_PAYLOAD: u32 = (1 << c::IBV_WR_SEND)
    | (1 << c::IBV_WR_SEND_WITH_IMM)
    | (1 << c::IBV_WR_SEND_WITH_INV)
    | (1 << c::IBV_WR_RDMA_WRITE)
    | (1 << c::IBV_WR_RDMA_WRITE_WITH_IMM);
const WITH_RESPONSE: u32 = (1 << c::IBV_WR_RDMA_READ)
    | (1 << c::IBV_WR_ATOMIC_CMP_AND_SWP)
    | (1 << c::IBV_WR_ATOMIC_FETCH_AND_ADD);

#[inline(always)]
fn is_among(opcode: c::ibv_wr_opcode, set: u32) -> bool {
    set.checked_shr(opcode).is_some_and(|bits| bits & 1 != 0)
}

pub(crate) struct SendQueue {
    ring: Ring<c::rxe_send_wqe>,
    kind: c::ibv_qp_type,
    opcodes: u32,
    max_sge: u32,
    max_inline: u32,
    staged: u32,
    /// The newest staged request still lacks its address handle or its SRQ number.
    unaddressed: bool,
}

/// A staged request.
pub(crate) struct Wqe<'a> {
    head: &'a mut c::rxe_send_wqe,
    space: Space<'a>,
    kind: c::ibv_qp_type,
    max_sge: u32,
    max_inline: u32,
    unaddressed: &'a mut bool,
}

impl SendQueue {
    pub(crate) fn new(
        ring: Ring<c::rxe_send_wqe>,
        kind: c::ibv_qp_type,
        cap: &c::ibv_qp_cap,
    ) -> Self {
        Self {
            ring,
            kind,
            opcodes: opcodes(kind),
            max_sge: cap.max_send_sge,
            max_inline: cap.max_inline_data,
            staged: 0,
            unaddressed: false,
        }
    }

    #[inline(always)]
    fn wqe(&mut self, position: u32) -> Option<Wqe<'_>> {
        let (head, space) = self.ring.vacant(position)?;
        Some(Wqe {
            head,
            space,
            kind: self.kind,
            max_sge: self.max_sge,
            max_inline: self.max_inline,
            unaddressed: &mut self.unaddressed,
        })
    }

    /// Stages `request`, unless it is wrong or `finish` fails.
    #[inline(always)]
    pub(crate) fn stage(
        &mut self,
        request: Request,
        finish: impl FnOnce(&mut Wqe<'_>) -> Result,
    ) -> Result {
        require(
            is_among(request.opcode, self.opcodes) && !self.unaddressed,
            EINVAL,
        )?;
        let mut wqe = self.wqe(self.staged).ok_or(ENOMEM)?;
        wqe.start(request);
        finish(&mut wqe).inspect_err(|_| *wqe.unaddressed = false)?;
        self.staged = self.staged.wrapping_add(1);
        Ok(())
    }

    /// The request that was staged last.
    #[inline(always)]
    pub(crate) fn newest(&mut self) -> Result<Wqe<'_>> {
        let position = self.staged.checked_sub(1).ok_or(EINVAL)?;
        self.wqe(position).ok_or(EINVAL)
    }

    /// Hands the staged requests to the driver, and tells whether it needs the doorbell.
    #[inline(always)]
    pub(crate) fn publish(&mut self) -> Result<bool> {
        if self.unaddressed {
            self.discard();
            return Err(EINVAL);
        }
        let count = std::mem::take(&mut self.staged);
        self.ring.produce(count);
        Ok(count > 0 && !self.ring.is_polled())
    }

    pub(crate) fn discard(&mut self) {
        (self.staged, self.unaddressed) = (0, false);
    }
}

impl Wqe<'_> {
    /// Writes only the fields that a driver reads before it writes them: a WQE has 200 bytes.
    #[inline(always)]
    fn start(&mut self, request: Request) {
        let head = &mut *self.head;
        (head.status, head.state, head.has_rd_atomic) = (0, 0, 0);
        let wr = &mut head.wr;
        (wr.wr_id, wr.opcode) = (request.id, request.opcode);
        wr.send_flags = request.flags & !c::IBV_SEND_INLINE;
        wr.ex.imm_data = request.extra;
        let mut len = 0;
        let remote = match request.operands {
            Operands::None => Remote::default(),
            Operands::Rdma(remote) => {
                (wr.wr.rdma.remote_addr, wr.wr.rdma.rkey) = (remote.address, remote.key);
                remote
            }
            Operands::Atomic {
                remote,
                compare_add,
                swap,
            } => {
                (wr.wr.atomic.remote_addr, wr.wr.atomic.rkey) = (remote.address, remote.key);
                (wr.wr.atomic.compare_add, wr.wr.atomic.swap) = (compare_add, swap);
                remote
            }
            Operands::Flush {
                remote,
                len: range,
                placement,
                level,
            } => {
                (wr.wr.flush.remote_addr, wr.wr.flush.rkey) = (remote.address, remote.key);
                (wr.wr.flush.type_, wr.wr.flush.level) = (placement, level);
                (wr.wr.flush.length, len) = (range, range);
                remote
            }
            Operands::Bind(bind) => {
                (wr.wr.mw.addr, wr.wr.mw.length) = (bind.address, bind.len);
                (wr.wr.mw.mr_lkey, wr.wr.mw.mw_rkey) = (bind.region, bind.window);
                (wr.wr.mw.rkey, wr.wr.mw.access) = (bind.new_key, bind.access);
                Remote::default()
            }
        };
        head.iova = remote.address;
        describe(&mut head.dma, len, 0);
        *self.unaddressed = matches!(self.kind, c::IBV_QPT_UD | c::IBV_QPT_XRC_SEND)
            && !is_among(request.opcode, LOCAL);
    }

    /// Sets the buffers. An operation that has none ignores them.
    #[inline(always)]
    pub(crate) fn set_list(&mut self, list: &[c::ibv_sge]) -> Result {
        if is_among(self.head.wr.opcode, WITH_PAYLOAD | WITH_RESPONSE) {
            let len = copy_list(self.space.reborrow().list(), list, self.max_sge)?;
            self.head.wr.send_flags &= !c::IBV_SEND_INLINE;
            describe(&mut self.head.dma, len, list.len());
        }
        Ok(())
    }

    /// Copies the payload into the WQE. Only sends and writes have one.
    #[inline(always)]
    pub(crate) fn set_inline<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>) -> Result {
        require(is_among(self.head.wr.opcode, WITH_PAYLOAD), EINVAL)?;
        self.head.wr.send_flags |= c::IBV_SEND_INLINE;
        self.copy_in(pieces, self.max_inline as usize).map(drop)
    }

    /// Sets the eight bytes of an atomic write.
    pub(crate) fn set_word<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>) -> Result {
        const WORD: usize = size_of::<u64>();
        require(self.copy_in(pieces, WORD)? == WORD, EINVAL)
    }

    #[inline(always)]
    fn copy_in<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>, max: usize) -> Result<usize> {
        let space = self.space.reborrow().bytes();
        let mut len: usize = 0;
        for piece in pieces {
            let end = len.saturating_add(piece.len());
            let to = space.get_mut(len..end).filter(|_| end <= max);
            to.ok_or(EINVAL)?.copy_from_slice(piece);
            len = end;
        }
        describe(&mut self.head.dma, len as u32, 0);
        Ok(len)
    }

    #[inline(always)]
    pub(crate) fn set_destination(&mut self, ah: u32, qpn: u32, qkey: u32) -> Result {
        require(self.kind == c::IBV_QPT_UD, EINVAL)?;
        let wr = &mut self.head.wr.wr;
        (wr.ud.ah_num, wr.ud.remote_qpn, wr.ud.remote_qkey) = (ah, qpn, qkey);
        *self.unaddressed = false;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn set_srq(&mut self, number: u32) -> Result {
        require(self.kind == c::IBV_QPT_XRC_SEND, EINVAL)?;
        self.head.wr.reserved = number;
        *self.unaddressed = false;
        Ok(())
    }
}
