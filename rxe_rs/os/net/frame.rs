// SPDX-License-Identifier: GPL-2.0

//! Whole Ethernet frames, without their FCS.

use core::marker::PhantomData;
use core::ptr::NonNull;

use kernel::error::from_err_ptr;
use kernel::prelude::*;

use super::super::bindings;
use super::super::span::{Span, SpanMut};
use super::datagram::Skb;
use super::{NetDevice, Sockets};

/// Where a VLAN tag stands: after the two addresses.
const TAG_OFFSET: usize = 12;

/// A frame as it is on the wire, with any VLAN tag that the stack has taken out.
///
/// # Invariants
///
/// During `'a` the skb is alive and nobody else changes it. `info` describes it.
pub(crate) struct Frame<'a> {
    skb: *mut bindings::sk_buff,
    info: bindings::rdma_rs_frame_info,
    borrow: PhantomData<&'a Skb>,
}

impl Frame<'_> {
    /// # Safety
    ///
    /// `skb` must satisfy the invariant, and have its MAC header set at or before its data.
    pub(super) unsafe fn from_raw(skb: *mut bindings::sk_buff) -> Self {
        Self {
            skb,
            // SAFETY: By the requirements above.
            info: unsafe { bindings::rdma_rs_frame_info(skb) },
            borrow: PhantomData,
        }
    }

    fn tag(&self) -> &[u8] {
        if self.info.has_tag {
            self.info.tag.as_bytes()
        } else {
            &[]
        }
    }

    pub(crate) fn len(&self) -> usize {
        (self.info.len as usize).saturating_add(self.tag().len())
    }

    /// Fills `to` with the bytes from `offset` on.
    pub(crate) fn copy_to(&self, offset: usize, to: SpanMut<'_>) -> Option<()> {
        let tag = self.tag();
        if tag.is_empty() {
            return self.copy_stored(offset, to);
        }
        let addresses = to.take(TAG_OFFSET.saturating_sub(offset));
        self.copy_stored(offset, addresses)?;
        let to = to.skip(addresses.len());
        let to = to.skip(to.copy_from(Span::from(tag).skip(offset.saturating_sub(TAG_OFFSET))));
        self.copy_stored(offset.saturating_sub(tag.len()).max(TAG_OFFSET), to)
    }

    /// Like [`Self::copy_to`], for the bytes that are in the skb.
    fn copy_stored(&self, offset: usize, to: SpanMut<'_>) -> Option<()> {
        if to.len() == 0 {
            return Some(());
        }
        let start = self.info.start.checked_add(offset.try_into().ok()?)?;
        let len = to.len().try_into().ok()?;
        // SAFETY: By the invariants of both. The start is not before the MAC header, which is in
        // the skb's head, and the function checks the end.
        let error = unsafe { bindings::skb_copy_bits(self.skb, start, to.as_ptr().cast(), len) };
        (error == 0).then_some(())
    }

    /// Undoes offloads: calls `take` for each frame that a wire would carry, with its checksum.
    ///
    /// Returns false if any was lost: for lack of memory, or because LRO has merged it.
    pub(crate) fn for_each_segment(&self, mut take: impl FnMut(&Frame<'_>)) -> bool {
        if !self.info.offloaded {
            take(self);
            return true;
        }
        // SAFETY: By the invariant.
        let mut rest = unsafe { bindings::rdma_rs_frame_segment(self.skb) };
        let mut complete = !rest.is_null();
        while let Some(first) = NonNull::new(rest) {
            // SAFETY: The list is ours, and each skb on it starts with its MAC header.
            unsafe {
                rest = bindings::rdma_rs_skb_list_next(first.as_ptr());
                let segment = Skb::from_raw(first);
                match bindings::rdma_rs_frame_finish_checksum(segment.as_ptr()) {
                    0 => take(&Frame::from_raw(segment.as_ptr())),
                    _ => complete = false,
                }
            }
        }
        complete
    }
}

/// Counts the memory of frames that were sent and have been neither transmitted nor dropped.
///
/// # Invariants
///
/// It owns the socket.
pub(crate) struct SendAccount(*mut bindings::socket);

// SAFETY: A kernel socket may be used and released by any thread.
unsafe impl Send for SendAccount {}

impl SendAccount {
    /// This and the drop sleep.
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: It may be called wherever sleeping is allowed.
        from_err_ptr(unsafe { bindings::rdma_rs_account_open() }).map(Self)
    }

    pub(crate) fn bytes_in_flight(&self) -> usize {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_rs_account_balance(self.0) as usize }
    }
}

impl Drop for SendAccount {
    fn drop(&mut self) {
        // SAFETY: By the invariant. Frames that are still on their way keep what they need of it.
        unsafe { bindings::sock_release(self.0) };
    }
}

/// A frame that is being built.
///
/// # Invariants
///
/// The skb is ours alone and linear, starts with its MAC header, and has `room` bytes of tailroom.
pub(crate) struct OutgoingFrame<'a> {
    skb: Skb,
    room: usize,
    device: &'a NetDevice,
}

impl<'a> OutgoingFrame<'a> {
    /// The shortest frame is its header.
    pub(crate) const MIN_LEN: u32 = bindings::ETH_HLEN;

    /// An empty frame with room for `len` bytes, unless memory is short.
    pub(crate) fn new(device: &'a NetDevice, len: u32) -> Option<Self> {
        // SAFETY: The device is alive.
        let skb = unsafe { bindings::rdma_rs_alloc_frame(device.as_ptr(), len) };
        // INVARIANT: The helper has made it so.
        Some(Self {
            // SAFETY: The skb was just allocated.
            skb: unsafe { Skb::from_raw(NonNull::new(skb)?) },
            room: len as usize,
            device,
        })
    }

    #[inline]
    pub(crate) fn append(&mut self, bytes: Span<'_>) -> Option<()> {
        self.room = self.room.checked_sub(bytes.len())?;
        // SAFETY: By the invariant there was room for these bytes, all of which are written now.
        let tail = unsafe {
            let start = bindings::skb_put(self.skb.as_ptr(), bytes.len() as u32);
            SpanMut::from_raw(start.cast(), bytes.len())
        };
        tail.copy_from(bytes);
        Some(())
    }

    fn has_header(&self) -> bool {
        // SAFETY: We own the skb.
        unsafe { (*self.skb.as_ptr()).len >= Self::MIN_LEN }
    }

    /// The frame, if it is for a group or for its own device.
    pub(crate) fn echo(&self) -> Option<Frame<'_>> {
        let skb = self.skb.as_ptr();
        // SAFETY: By the invariant. The result borrows `self`, which keeps the skb as it is.
        unsafe {
            (self.has_header() && bindings::rdma_rs_frame_comes_back(skb, self.device.as_ptr()))
                .then(|| Frame::from_raw(skb))
        }
    }

    /// Queues the frame on its device, with interrupts on, and charges it to `account`.
    ///
    /// Returns false if it was dropped, as it is once the device has left the namespace of `sockets`.
    pub(crate) fn send(self, sockets: &Sockets, account: &SendAccount) -> bool {
        let (device, socket) = (self.device.as_ptr(), sockets.ipv4.as_ptr());
        if !self.has_header() {
            return false;
        }
        // SAFETY: The device and both sockets are alive. The skb has a header, and is given away.
        unsafe { bindings::rdma_rs_frame_send(self.skb.into_raw(), device, socket, account.0) }
    }
}
