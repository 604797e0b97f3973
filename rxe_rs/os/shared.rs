// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that user space can map.

use core::ptr::NonNull;

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::bindings;
use super::span::SpanMut;

/// Zeroed pages, charged to the memory cgroup of whoever asked for them.
///
/// # Invariants
///
/// `start` is a vmalloc allocation of `len` bytes, a multiple of the page size, owned by `self`.
pub(crate) struct SharedMemory {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: `vfree` may be called on any CPU, also in interrupt context.
unsafe impl Send for SharedMemory {}
// SAFETY: The memory is reached only through spans, which tolerate concurrent writers.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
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
            },
            GFP_KERNEL_ACCOUNT,
        )?)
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
        unsafe { bindings::vfree(self.as_ptr()) };
    }
}
