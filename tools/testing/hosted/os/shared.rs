// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::shared`.

use std::cell::Cell;

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::os::span::SpanMut;

pub(crate) struct SharedMemory {
    words: Vec<Cell<u64>>,
    adopted: bool,
}

// SAFETY: A fuzzer has one thread, and the threads of a model take turns on one.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    pub(crate) fn new(len: usize) -> Result<Arc<Self>> {
        Self::allocate(len, false)
    }

    pub(super) fn allocate(len: usize, adopted: bool) -> Result<Arc<Self>> {
        kernel::alloc::permit(len)?;
        let words = vec![Cell::new(0); len.div_ceil(8)];
        Arc::new(Self { words, adopted }, GFP_KERNEL)
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.adopted
    }

    pub(crate) fn span(&self) -> SpanMut<'_> {
        let start = self.words.as_ptr().cast_mut().cast();
        // SAFETY: The words may be written through a shared reference.
        unsafe { SpanMut::from_raw(start, size_of_val(&self.words[..])) }
    }
}
