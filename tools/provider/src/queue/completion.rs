// SPDX-License-Identifier: GPL-2.0

//! Reads completions from a CQ's ring.

use crate::ffi::sys::c;
use crate::ffi::sys::ring::Ring;

pub(crate) struct CompletionQueue {
    pub(crate) ring: Ring<c::ib_uverbs_wc>,
}

/// What some completions say beyond their `ib_uverbs_wc`. What one lacks is zero.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) tm_info: c::rxe_rs_cqe_tag,
    pub(crate) time: c::rxe_rs_cqe_time,
}

impl CompletionQueue {
    /// Those of the oldest completion, if there is one.
    pub(crate) fn extras(&self) -> Option<Extras> {
        let is_tagged = self.ring.oldest()?.opcode == c::IBV_WC_TM_RECV;
        let tm_info = self.ring.oldest_part(size_of::<c::ib_uverbs_wc>());
        let time = self.ring.oldest_part(c::RXE_RS_CQE_TIME as usize);
        Some(Extras {
            tm_info: tm_info.filter(|_| is_tagged).copied().unwrap_or_default(),
            time: time.copied().unwrap_or_default(),
        })
    }

    /// Takes the oldest completion out of the ring.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<c::ib_uverbs_wc> {
        let entry = *self.ring.oldest()?;
        self.ring.consume();
        Some(entry)
    }
}
