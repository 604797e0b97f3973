// SPDX-License-Identifier: GPL-2.0

//! Builds a *batch*: one skb with several UDP payloads, which GSO splits into packets.

use kernel::prelude::*;

use super::pages::Chunk;
use super::skb::Skb;
use super::{Datagrams, HeadSource, PagePool, SendSocket};
use crate::os::bindings;

const UDP: u8 = bindings::IPPROTO_UDP as u8;
const DONT_FRAGMENT: u8 = 0x40;
const IPV4_AND_UDP: usize = 28;
const IPV6_AND_UDP: usize = 48;
/// Room for Ethernet with two VLAN tags. The stack makes more if a device needs it.
const HEADROOM: usize = 32 + IPV6_AND_UDP;
/// Payload up to this much stays in the skb's head.
const LINEAR_LEN: usize = 256;
/// A batch's limits: in bytes by IP's length field and `gso_max_size`, and in segments by the lowest
/// `gso_max_segs` of any NIC.
const MAX_PAYLOAD: usize = 0xffff - 32 - IPV6_AND_UDP;
const MAX_SEGMENTS: usize = 64;

/// Why a payload was not appended.
pub(crate) enum AppendError<E> {
    NoMemory,
    Fill(E),
}

/// UDP payloads of one length, of which the last may be shorter.
///
/// # Invariants
///
/// The skb is ours alone, has `HEADROOM`, and `frags` fragments. It holds the `len` bytes of
/// payload, except for those from `unattached` on in `chunk`. `linear` bytes of them are in its
/// head, which has room for `linear_room`. If that is more than `LINEAR_LEN`, the room is
/// initialised. While there is a `chunk`, a fragment is free for it.
pub(crate) struct Batch<'a> {
    skb: Skb,
    pool: &'a PagePool,
    chunk: Option<Chunk>,
    unattached: usize,
    frags: u32,
    linear: usize,
    linear_room: usize,
    len: usize,
    segment_len: usize,
    segments: usize,
    /// No payload can follow: the last was shorter than the others, or filled a linear skb.
    closed: bool,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(heads: &HeadSource<'a>) -> Option<Self> {
        let skb = Skb::allocate_small(HEADROOM, LINEAR_LEN)?;
        Some(Self::empty(skb, LINEAR_LEN, heads.pool))
    }

    /// A linear skb for one payload of `len` bytes, for a device without scatter-gather. More
    /// payloads can follow only if that one is short.
    pub(crate) fn single(heads: &mut HeadSource<'a>, len: usize) -> Option<Self> {
        if len <= LINEAR_LEN {
            return Self::new(heads);
        }
        Some(Self::empty(heads.skb(HEADROOM, len)?, len, heads.pool))
    }

    fn empty(skb: Skb, linear_room: usize, pool: &'a PagePool) -> Self {
        // INVARIANT: Both callers pass a new and empty skb with this much room.
        Self {
            skb,
            pool,
            chunk: None,
            unattached: 0,
            frags: 0,
            linear: 0,
            linear_room,
            len: 0,
            segment_len: 0,
            segments: 0,
            closed: false,
        }
    }

    /// The length of all payloads.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn segments(&self) -> usize {
        self.segments
    }

    /// Whether a payload of `len` bytes can follow.
    pub(crate) fn accepts(&self, len: usize) -> bool {
        (self.segments == 0 || len <= self.segment_len)
            && !self.closed
            && (1..=MAX_PAYLOAD.saturating_sub(self.len)).contains(&len)
            && self.segments < MAX_SEGMENTS
            && self.frags.saturating_add(2) <= bindings::RDMA_RS_MAX_SKB_FRAGS
    }

    /// Appends a payload of `len` bytes, all of which `fill` must write. Pages are not cleared, and
    /// may hold earlier payloads or the kernel addresses of earlier skbs.
    #[inline]
    pub(crate) fn append<E>(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), AppendError<E>> {
        if !self.accepts(len) {
            return Err(AppendError::NoMemory);
        }
        let has_long_head = self.linear_room > LINEAR_LEN;
        if self.len == self.linear && len <= self.linear_room.saturating_sub(self.linear) {
            let skb = self.skb.as_ptr();
            // SAFETY: By the invariant, the head has room for these bytes, and no fragment yet.
            let payload = unsafe {
                let start = (*skb).data.add(self.linear);
                if !has_long_head {
                    start.write_bytes(0, len);
                }
                core::slice::from_raw_parts_mut(start, len)
            };
            fill(payload).map_err(AppendError::Fill)?;
            // SAFETY: As above. This is `__skb_put()`, which C has only inline.
            unsafe {
                (*skb).tail = (*skb).tail.wrapping_add(len as u32);
                (*skb).len = (*skb).len.wrapping_add(len as u32);
            }
            self.linear = self.linear.wrapping_add(len);
        } else {
            if self.chunk.as_ref().is_none_or(|chunk| chunk.room() < len) {
                // INVARIANT: `accepts` saw two free fragments, for this chunk and the next.
                let spent = self.attach();
                self.chunk = self.pool.exchange(spent, len);
                self.unattached = self.chunk.as_ref().map_or(0, Chunk::used);
            }
            let filled = self
                .chunk
                .as_mut()
                .and_then(|chunk| chunk.append(len, fill));
            filled
                .ok_or(AppendError::NoMemory)?
                .map_err(AppendError::Fill)?;
        }
        self.closed = len < self.segment_len || has_long_head;
        self.segment_len = self.segment_len.max(len);
        self.segments = self.segments.wrapping_add(1);
        self.len = self.len.wrapping_add(len);
        Ok(())
    }

    /// Makes a fragment of what was written to the chunk, and takes the chunk out.
    fn attach(&mut self) -> Option<Chunk> {
        let chunk = self.chunk.take()?;
        let len = chunk.used().saturating_sub(self.unattached);
        if len > 0 {
            // SAFETY: By the invariant a fragment is free. The range is in the chunk's used part,
            // which is not written again while the skb holds the pages.
            unsafe {
                bindings::rdma_rs_skb_add_frag(
                    self.skb.as_ptr(),
                    chunk.as_ptr(),
                    self.unattached as u32,
                    len as u32,
                )
            };
            self.frags = self.frags.wrapping_add(1);
        }
        Some(chunk)
    }

    /// Puts IP and UDP headers in front, which `write` fills in. Fails if the batch is empty.
    ///
    /// A `priority` of zero stands for that of the socket.
    pub(crate) fn close(
        mut self,
        ipv4: bool,
        priority: u8,
        write: impl FnOnce(&mut [u8]),
    ) -> Option<Outgoing> {
        if let Some(chunk) = self.attach() {
            self.pool.give_back(chunk);
        }
        let headers_len = if ipv4 { IPV4_AND_UDP } else { IPV6_AND_UDP };
        let skb = self.skb.as_ptr();
        // SAFETY: By the invariant, the headroom suffices for this `__skb_push()`.
        let headers = unsafe {
            let start = (*skb).data.sub(headers_len);
            (*skb).data = start;
            (*skb).len = (*skb).len.wrapping_add(headers_len as u32);
            start
                .sub(IPV6_AND_UDP.wrapping_sub(headers_len))
                .cast::<[u8; IPV6_AND_UDP]>()
                .write([0; IPV6_AND_UDP]);
            core::slice::from_raw_parts_mut(start, headers_len)
        };
        write(headers);
        // The stack follows these fields to the next header without a check.
        match headers {
            [first, _, _, _, _, _, flags, offset, _, next, ..] if ipv4 => {
                (*first, *flags, *offset, *next) = (0x45, *flags & DONT_FRAGMENT, 0, UDP)
            }
            [first, _, _, _, _, _, next, ..] => (*first, *next) = (0x60 | (*first & 0xf), UDP),
            _ => {}
        }
        (self.segments > 0).then_some(Outgoing {
            skb: self.skb,
            ipv4,
            priority,
            segment_len: self.segment_len as u16,
            segments: self.segments as u16,
        })
    }
}

/// A batch with its headers.
///
/// # Invariants
///
/// The skb is ours alone, and starts with IP and UDP headers in its head. `ipv4` says which IP.
pub(crate) struct Outgoing {
    skb: Skb,
    pub(super) ipv4: bool,
    priority: u8,
    segment_len: u16,
    segments: u16,
}

impl Outgoing {
    /// Gives the skb to `socket`, and asks for segmentation if there are several payloads.
    pub(super) fn finish(self, socket: &SendSocket, charged: bool) -> Skb {
        let skb = self.skb.as_ptr();
        // SAFETY: By the invariants of both.
        unsafe {
            match charged {
                true => bindings::skb_set_owner_w(skb, socket.sock),
                false => _ = bindings::rdma_rs_skb_set_owner_sk_safe(skb, socket.sock),
            }
            bindings::rdma_rs_skb_inherit(skb, socket.sock, socket.xps_cpu, self.priority.into());
            // Segmentation always computes the UDP checksum, so single datagrams get one too.
            bindings::rdma_rs_skb_set_udp(skb, self.ipv4);
            if self.segments > 1 {
                // Every packet keeps the batch's IPv4 ID, as the caller's checksums may cover it.
                // By default, that makes the stack split it for a NIC. IPv6 has no ID and asks all the
                // same, since a NIC's own segmentation may be broken, as that of QEMU's igb is.
                let flags = bindings::RDMA_RS_GSO_FIXED_ID;
                bindings::rdma_rs_skb_set_gso(skb, self.segment_len, self.segments, flags);
            }
        }
        self.skb
    }

    /// Turns the batch into what a receiver would get, without a trip through the stack.
    ///
    /// It is charged to `socket` until it is dropped.
    pub(crate) fn loop_back(self, socket: &SendSocket) -> Datagrams {
        let skb = self.finish(socket, true);
        // SAFETY: The skb is ours, its headers are set and in its head, and its fragments are chunks.
        unsafe { Datagrams::from_udp(skb.into_raw()) }.0
    }
}
