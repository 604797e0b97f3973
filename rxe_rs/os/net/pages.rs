// SPDX-License-Identifier: GPL-2.0

//! Recycled pages for outgoing packets.
//!
//! New pages must be zeroed, which costs as much as the copy that fills them. So a pool keeps its
//! reference to pages that it has put into skbs, and writes them again once it is the only holder.

use core::ptr::NonNull;

use kernel::prelude::*;

use super::skb::Skb;
use crate::os::bindings;
use crate::os::sync::bottom_half::{new_spinlock_bh, SpinLockBh};

/// The sizes to try: large for few fragments, then small for fragmented memory.
const CHUNK_SIZES: [usize; 2] = [32 << 10, 8 << 10];
const POOL_CHUNKS: usize = 32;

/// A compound page that is filled from its start.
///
/// # Invariants
///
/// It holds a reference to `size` initialised bytes at `start`. Nobody else uses those from `used`
/// on, and `used <= size`.
pub(super) struct Chunk {
    start: NonNull<u8>,
    size: usize,
    used: usize,
}

// SAFETY: Pages belong to no thread.
unsafe impl Send for Chunk {}

impl Chunk {
    fn allocate(size: usize) -> Option<Self> {
        // SAFETY: Any size may be asked for.
        let start = NonNull::new(unsafe { bindings::rdma_rs_alloc_zeroed_pages_atomic(size) })?;
        // INVARIANT: Just allocated and zeroed.
        Some(Self {
            start: start.cast(),
            size,
            used: 0,
        })
    }

    pub(super) fn as_ptr(&self) -> *mut c_void {
        self.start.as_ptr().cast()
    }

    pub(super) fn used(&self) -> usize {
        self.used
    }

    pub(super) fn room(&self) -> usize {
        self.size.wrapping_sub(self.used)
    }

    /// Lets `fill` write the next `len` bytes, which count as used if it succeeds.
    pub(super) fn append<E>(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        // SAFETY: By the invariant, these bytes are initialised and ours alone.
        let free = unsafe {
            core::slice::from_raw_parts_mut(self.start.as_ptr().add(self.used), self.room())
        };
        // INVARIANT: `len` is at most the room.
        Some(fill(free.get_mut(..len)?).map(|()| self.used = self.used.wrapping_add(len)))
    }

    /// Makes the next `size` bytes, a multiple of a head's alignment, the head of an skb.
    fn build_skb(&mut self, size: usize, headroom: usize) -> Option<Skb> {
        let left = self.room().checked_sub(size)? & bindings::RDMA_RS_SKB_HEAD_ALIGN.wrapping_neg();
        // INVARIANT: The head lies between the old `used` and the new.
        self.used = self.size.wrapping_sub(left);
        // SAFETY: By the invariant, these bytes are ours to give. They are aligned, since the
        // chunk's end is, and the skb gets a reference of its own to the pages.
        unsafe {
            let head = self.start.as_ptr().add(self.used).sub(size).cast();
            bindings::rdma_rs_get_page(bindings::rdma_rs_virt_to_page(head));
            Skb::around(head, size, headroom)
        }
    }

    /// Starts over if no skb refers to the pages any more.
    fn reclaim(&mut self) -> bool {
        // SAFETY: By the invariant, the pages are alive.
        let unshared = unsafe { bindings::rdma_rs_pages_are_unshared(self.as_ptr()) };
        if unshared {
            // INVARIANT: Nobody else holds the pages.
            self.used = 0;
        }
        unshared
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_rs_put_pages(self.as_ptr()) };
    }
}

/// A bounded store of [`Chunk`]s, the most recently used last.
#[pin_data]
pub(crate) struct PagePool {
    #[pin]
    chunks: SpinLockBh<KVec<Chunk>>,
}

impl PagePool {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            chunks <- new_spinlock_bh!(KVec::with_capacity(POOL_CHUNKS, GFP_KERNEL)?),
        })
    }

    /// Gives back `spent`, if any, and takes a chunk with room for `len` bytes.
    pub(super) fn exchange(&self, spent: Option<Chunk>, len: usize) -> Option<Chunk> {
        let mut chunks = self.chunks.lock();
        let found = chunks.iter_mut().rposition(|chunk| {
            chunk.reclaim();
            chunk.room() >= len
        });
        let chunk = found.and_then(|index| chunks.remove(index).ok());
        if let Some(spent) = spent {
            Self::keep(&mut chunks, spent);
        }
        drop(chunks);
        chunk.or_else(|| CHUNK_SIZES.into_iter().find_map(Chunk::allocate))
    }

    pub(super) fn give_back(&self, chunk: Chunk) {
        Self::keep(&mut self.chunks.lock(), chunk);
    }

    fn keep(chunks: &mut KVec<Chunk>, chunk: Chunk) {
        if chunks.len() >= POOL_CHUNKS {
            drop(chunks.remove(0));
        }
        drop(chunks.push_within_capacity(chunk));
    }
}

/// Makes the heads of skbs from a pool's pages, and keeps a chunk between one and the next.
pub(crate) struct HeadSource<'a> {
    pub(super) pool: &'a PagePool,
    chunk: Option<Chunk>,
}

impl<'a> HeadSource<'a> {
    pub(crate) fn new(pool: &'a PagePool) -> Self {
        Self { pool, chunk: None }
    }

    /// An empty skb with `headroom`, and after that `len` initialised bytes of room.
    pub(super) fn skb(&mut self, headroom: usize, len: usize) -> Option<Skb> {
        let size = Skb::head_size(headroom, len)?;
        if self.chunk.as_ref().is_none_or(|chunk| chunk.room() < size) {
            self.chunk = self.pool.exchange(self.chunk.take(), size);
        }
        self.chunk.as_mut()?.build_skb(size, headroom)
    }
}

impl Drop for HeadSource<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(chunk) = self.chunk.take() {
            self.pool.give_back(chunk);
        }
    }
}
