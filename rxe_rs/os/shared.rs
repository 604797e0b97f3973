// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel and a process both reach.

use core::ptr::NonNull;

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::bindings;
use super::ib::Umem;
use super::span::SpanMut;

/// Whole pages, contiguous for the kernel.
///
/// # Invariants
///
/// `start` has `len` bytes, a multiple of the page size, and is owned by `self`. It is a mapping of
/// `pinned` if that is present, and memory for `vfree` otherwise.
pub(crate) struct SharedMemory {
    start: NonNull<u8>,
    len: usize,
    pinned: Option<KBox<Umem>>,
}

// SAFETY: The memory may be freed or unmapped by any task.
unsafe impl Send for SharedMemory {}
// SAFETY: The memory is reached only through spans, which tolerate concurrent writers.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates zeroed pages, charged to the caller's memory cgroup.
    pub(crate) fn new(len: usize) -> Result<Arc<Self>> {
        let len = len
            .max(1)
            .checked_next_multiple_of(PAGE_SIZE)
            .ok_or(ENOMEM)?;
        // SAFETY: Any size may be asked for.
        let start = unsafe { bindings::rdma_rs_vzalloc_accounted(len) };
        let start = NonNull::new(start).ok_or(ENOMEM)?;
        // INVARIANT: Just allocated.
        Ok(Arc::new(
            Self {
                start: start.cast(),
                len,
                pinned: None,
            },
            GFP_KERNEL_ACCOUNT,
        )?)
    }

    /// Shares a process's own pages, which were pinned for writing. Dropping the result sleeps.
    pub(super) fn adopt(umem: Umem) -> Result<Arc<Self>> {
        let umem = KBox::new(umem, GFP_KERNEL_ACCOUNT)?;
        let pages = umem.pages().addresses();
        // SAFETY: These are the kernel addresses of that many pinned pages.
        let start = unsafe { bindings::rdma_rs_vmap_addresses(pages.as_ptr(), pages.len()) };
        // INVARIANT: Just mapped.
        let this = Self {
            start: NonNull::new(start).ok_or(ENOMEM)?.cast(),
            len: pages.len().saturating_mul(PAGE_SIZE),
            pinned: Some(umem),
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

    pub(super) fn as_ptr(&self) -> *mut c_void {
        self.start.as_ptr().cast()
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: By the invariant. User mappings hold their own references to the pages.
        unsafe {
            match self.pinned {
                Some(_) => bindings::vunmap(self.as_ptr()),
                None => bindings::vfree(self.as_ptr()),
            }
        }
    }
}
