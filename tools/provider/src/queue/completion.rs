// SPDX-License-Identifier: GPL-2.0

//! The completion queue.

use crate::ffi::c;
use crate::ffi::ring::Ring;

pub(crate) struct CompletionQueue {
    pub(crate) ring: Ring<c::ib_uverbs_wc>,
}

impl CompletionQueue {
    /// Takes the oldest completion out of the ring.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<c::ib_uverbs_wc> {
        let entry = *self.ring.oldest()?;
        self.ring.consume();
        Some(entry)
    }
}
