// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel and a process both map: rings and device memory.

use core::ptr::NonNull;

use kernel::mm::virt::VmaNew;
use kernel::page::{Page, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::task::might_sleep;

use super::bindings;
use super::rdma::Umem;
use super::span::SpanMut;

/// A process chooses the size, so too much must fail without waking the OOM killer.
const GFP_MAYFAIL: kernel::alloc::Flags = super::gfp(bindings::RDMA_RS_GFP_MAYFAIL);

/// Whole pages, contiguous for the kernel. Dropping them sleeps.
///
/// # Invariants
///
/// `start` is our mapping, `len` bytes long, of `pinned` if that is present and else of `pages`.
pub(crate) struct SharedMemory {
    start: NonNull<u8>,
    len: usize,
    pages: KVVec<Page>,
    pinned: Option<KBox<Umem>>,
}

// SAFETY: The memory may be freed or unmapped by any task.
unsafe impl Send for SharedMemory {}
// SAFETY: The memory is reached only through spans, which tolerate concurrent writers.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates zeroed pages, charged to the caller's memory cgroup.
    pub(crate) fn new(len: usize) -> Result<Arc<Self>> {
        let count = len.max(1).div_ceil(PAGE_SIZE);
        // SAFETY: It reads a counter.
        if count > unsafe { bindings::rdma_rs_totalram_pages() } {
            return Err(ENOMEM);
        }
        // A failed `vmalloc` would leave the cgroup full until a worker has freed its pages.
        let mut pages = KVVec::with_capacity(count, GFP_MAYFAIL)?;
        for _ in 0..count {
            might_sleep();
            // SAFETY: It reads the current task.
            if unsafe { bindings::rdma_rs_fatal_signal_pending(current!().as_ptr().cast()) } {
                return Err(ENOMEM);
            }
            pages.push(Page::alloc_page(GFP_MAYFAIL | __GFP_ZERO)?, GFP_MAYFAIL)?;
        }
        Self::map(pages, None)
    }

    /// Shares a process's own pages, which were pinned for writing.
    pub(super) fn adopt(umem: Umem) -> Result<Arc<Self>> {
        Self::map(KVVec::new(), Some(KBox::new(umem, GFP_KERNEL_ACCOUNT)?))
    }

    fn map(pages: KVVec<Page>, pinned: Option<KBox<Umem>>) -> Result<Arc<Self>> {
        let addresses = pinned
            .as_ref()
            .map_or(&[][..], |umem| umem.pages().addresses());
        let count = pages.len().max(addresses.len());
        // SAFETY: These are the kernel addresses of pinned pages.
        let page_at = |&address| unsafe { bindings::rdma_rs_virt_to_page(address as *mut c_void) };
        let own = pages.iter().map(|page| page.as_ptr().cast());
        let mut list = KVVec::with_capacity(count, GFP_MAYFAIL)?;
        for page in Iterator::chain(own, addresses.iter().map(page_at)) {
            list.push(page, GFP_MAYFAIL)?;
        }
        // SAFETY: The list has that many pages, which outlive the mapping.
        let start = unsafe { bindings::rdma_rs_vmap(list.as_mut_ptr(), count.try_into()?) };
        // INVARIANT: Just mapped.
        let this = Self {
            start: NonNull::new(start).ok_or(ENOMEM)?.cast(),
            len: count.saturating_mul(PAGE_SIZE),
            pages,
            pinned,
        };
        Ok(Arc::new(this, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.pinned.is_some()
    }

    pub(crate) fn span(&self) -> SpanMut<'_> {
        // SAFETY: By the invariant; no reference to the memory is ever made.
        unsafe { SpanMut::from_raw(self.start.as_ptr(), self.len) }
    }

    /// Puts our own pages into a process's mapping, which takes references and may outlive `self`.
    pub(super) fn insert_into(&self, vma: &VmaNew) -> Result {
        vma.set_dontexpand();
        vma.set_dontdump();
        let vma = vma.set_mixedmap();
        for (address, page) in (vma.start()..vma.end()).step_by(PAGE_SIZE).zip(&self.pages) {
            might_sleep();
            vma.vm_insert_page(address, page)?;
        }
        Ok(())
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::vunmap(self.start.as_ptr().cast()) };
    }
}
