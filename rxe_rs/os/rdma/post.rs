// SPDX-License-Identifier: GPL-2.0

//! Reads the work request lists that kernel callers post. Processes post through mapped rings.

use core::marker::PhantomData;

use kernel::prelude::*;
use zerocopy_derive::Immutable;

use super::address::AhObject;
use super::object::errno;
use super::types::{SendFlags, WrOpcode};
use super::Driver;
use crate::os::bindings::{self, ib_recv_wr, ib_send_wr};
use crate::os::span::Span;

/// A `struct ib_sge`.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct Sge {
    pub(crate) address: u64,
    pub(crate) len: u32,
    pub(crate) key: u32,
}

static_assert!(size_of::<Sge>() == size_of::<bindings::ib_sge>());
static_assert!(core::mem::offset_of!(Sge, key) == core::mem::offset_of!(bindings::ib_sge, lkey));

/// # Safety
///
/// If `count` is positive, `list` must point to that many entries during `'a`.
pub(super) unsafe fn sges<'a>(list: *const bindings::ib_sge, count: c_int) -> &'a [Sge] {
    match usize::try_from(count) {
        // SAFETY: By the requirement above; the layouts are the same.
        Ok(count @ 1..) => unsafe { core::slice::from_raw_parts(list.cast(), count) },
        _ => &[],
    }
}

/// A `struct ib_recv_wr`.
pub(crate) struct RecvWr<'a> {
    pub(crate) wr_id: u64,
    pub(crate) sges: &'a [Sge],
}

/// The fields that `ib_rdma_wr`, `ib_atomic_wr`, `ib_ud_wr` or `ib_reg_wr` add to `ib_send_wr`.
pub(crate) enum SendDetail<'a, D: Driver> {
    None,
    Rdma {
        address: u64,
        key: u32,
    },
    Atomic {
        address: u64,
        key: u32,
        compare_add: u64,
        swap: u64,
    },
    Datagram {
        ah: &'a D::Ah,
        qpn: u32,
        qkey: u32,
    },
    /// Fast registration. `region` is the region's lkey, and `key` its new key.
    Register {
        region: u32,
        key: u32,
        access: u32,
        iova: u64,
        len: u64,
    },
}

/// A `struct ib_send_wr`.
pub(crate) struct SendWr<'a, D: Driver> {
    pub(crate) wr_id: u64,
    pub(crate) opcode: WrOpcode,
    pub(crate) flags: SendFlags,
    /// Immediate data in network byte order, or the key to invalidate.
    pub(crate) imm_or_rkey: u32,
    pub(crate) remote_srq: u32,
    pub(crate) detail: SendDetail<'a, D>,
    sges: &'a [Sge],
    inline: bool,
}

impl<'a, D: Driver> SendWr<'a, D> {
    pub(crate) fn sges(&self) -> &'a [Sge] {
        self.sges
    }

    /// The buffers of an inline request.
    pub(crate) fn inline_data(&self) -> Option<impl Iterator<Item = Span<'a>>> {
        let span = |sge: &Sge| {
            // SAFETY: A kernel caller's inline request lists kernel addresses, valid for the call.
            unsafe { Span::from_raw(sge.address as *const u8, sge.len as usize) }
        };
        self.inline.then(|| self.sges.iter().map(span))
    }
}

/// A caller's linked list of work requests.
///
/// # Invariants
///
/// `next` is null or a kernel caller's valid list, during `'a`.
pub(crate) struct WrList<'a, W, D = ()> {
    next: *const W,
    taken: *const W,
    datagrams: bool,
    call: PhantomData<(&'a W, D)>,
}

impl<W, D> WrList<'_, W, D> {
    /// Gives the list to `post`. On failure, `bad` names the request that it took last.
    ///
    /// # Safety
    ///
    /// `first` must satisfy the invariant, and `bad` must be writable. `datagrams` must say whether
    /// SENDs are `struct ib_ud_wr`, whose handles then are of `D`.
    pub(super) unsafe fn post(
        first: *const W,
        bad: *mut *const W,
        datagrams: bool,
        post: impl FnOnce(&mut Self) -> Result,
    ) -> c_int {
        let mut list = Self {
            next: first,
            taken: first,
            datagrams,
            call: PhantomData,
        };
        // SAFETY: By the requirements above.
        let result = post(&mut list).inspect_err(|_| unsafe { bad.write(list.taken) });
        errno("a kernel caller's post", result)
    }
}

impl<'a> Iterator for WrList<'a, ib_recv_wr> {
    type Item = RecvWr<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: By the invariant. Both members of the union are eight bytes.
        unsafe {
            let wr = self.next.as_ref()?;
            (self.taken, self.next) = (self.next, wr.next);
            Some(RecvWr {
                wr_id: wr.__bindgen_anon_1.wr_id,
                sges: sges(wr.sg_list, wr.num_sge),
            })
        }
    }
}

impl<'a, D: Driver> Iterator for WrList<'a, ib_send_wr, D> {
    type Item = SendWr<'a, D>;

    fn next(&mut self) -> Option<Self::Item> {
        use bindings::*;

        let raw = self.next;
        // SAFETY: By the invariant. The opcode, the kind of queue pair and `IB_SEND_XRC_WR` say
        // which struct the request is the start of, and what it points to is alive for the call.
        unsafe {
            let wr = raw.as_ref()?;
            (self.taken, self.next) = (raw, wr.next);
            let flags = wr.send_flags as u32;
            let detail = match wr.opcode {
                IB_WR_SEND | IB_WR_SEND_WITH_IMM if self.datagrams => {
                    let ud = &*raw.cast::<ib_ud_wr>();
                    AhObject::<D>::get_optional(ud.ah).map_or(SendDetail::None, |ah| {
                        SendDetail::Datagram {
                            ah,
                            qpn: ud.remote_qpn,
                            qkey: ud.remote_qkey,
                        }
                    })
                }
                IB_WR_RDMA_WRITE | IB_WR_RDMA_WRITE_WITH_IMM | IB_WR_RDMA_READ => {
                    let rdma = &*raw.cast::<ib_rdma_wr>();
                    SendDetail::Rdma {
                        address: rdma.remote_addr,
                        key: rdma.rkey,
                    }
                }
                IB_WR_ATOMIC_CMP_AND_SWP | IB_WR_ATOMIC_FETCH_AND_ADD => {
                    let atomic = &*raw.cast::<ib_atomic_wr>();
                    SendDetail::Atomic {
                        address: atomic.remote_addr,
                        key: atomic.rkey,
                        compare_add: atomic.compare_add,
                        swap: atomic.swap,
                    }
                }
                IB_WR_REG_MR => {
                    let reg = &*raw.cast::<ib_reg_wr>();
                    let mr = reg.mr;
                    SendDetail::Register {
                        region: (*mr).lkey,
                        key: reg.key,
                        access: reg.access as u32,
                        iova: (*mr).iova,
                        len: (*mr).length,
                    }
                }
                _ => SendDetail::None,
            };
            let names_srq = flags & IB_SEND_XRC_WR != 0;
            Some(SendWr {
                wr_id: wr.__bindgen_anon_1.wr_id,
                opcode: WrOpcode(wr.opcode),
                flags: SendFlags(flags),
                imm_or_rkey: match wr.opcode {
                    IB_WR_SEND_WITH_IMM
                    | IB_WR_RDMA_WRITE_WITH_IMM
                    | IB_WR_SEND_WITH_INV
                    | IB_WR_LOCAL_INV => wr.ex.imm_data,
                    // Callers leave it unset.
                    _ => 0,
                },
                remote_srq: if names_srq {
                    (*raw.cast::<ib_xrc_wr>()).remote_srq_num
                } else {
                    0
                },
                detail,
                // Callers leave the list of a local request unset.
                sges: if matches!(wr.opcode, IB_WR_REG_MR | IB_WR_LOCAL_INV) {
                    &[]
                } else {
                    sges(wr.sg_list, wr.num_sge)
                },
                inline: flags & IB_SEND_INLINE as u32 != 0,
            })
        }
    }
}
