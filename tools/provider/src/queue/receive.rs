// SPDX-License-Identifier: GPL-2.0

//! Writes receive WQEs into the ring of a queue pair, an SRQ or a work queue.

use super::sge::{copy_list, describe};
use crate::ffi::sys::c;
use crate::ffi::sys::error::{Result, EINVAL, ENOMEM};
use crate::ffi::sys::ring::Ring;

pub(crate) struct ReceiveQueue {
    pub(crate) ring: Ring<c::rxe_recv_wqe>,
    /// As granted. Only strict mode keeps to it.
    pub(crate) max_wr: u32,
    pub(crate) max_sge: u32,
}

impl ReceiveQueue {
    pub(crate) fn new(ring: Ring<c::rxe_recv_wqe>, max_wr: u32, max_sge: u32) -> Self {
        Self {
            ring,
            max_wr,
            max_sge,
        }
    }

    /// The receives that no message has taken yet.
    pub(crate) fn len(&self) -> u32 {
        self.ring.filled()
    }

    #[inline(always)]
    pub(crate) fn post(&mut self, wr_id: u64, list: &[c::ibv_sge]) -> Result {
        let slot = self.ring.vacant(0).ok_or(ENOMEM)?;
        let (wqe, space): (&mut c::rxe_recv_wqe, _) = slot.split().ok_or(EINVAL)?;
        let len = copy_list(space.list(), list, self.max_sge)?;
        wqe.wr_id = wr_id;
        describe(&mut wqe.dma, len, list.len());
        self.ring.produce(1);
        Ok(())
    }
}
