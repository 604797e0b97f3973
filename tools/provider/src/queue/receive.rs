// SPDX-License-Identifier: GPL-2.0

//! The receive queue of a queue pair, or a shared one.

use super::{copy_list, describe};
use crate::ffi::c;
use crate::ffi::ring::Ring;
use crate::{Result, EINVAL, ENOMEM};

pub(crate) struct ReceiveQueue {
    pub(crate) ring: Ring<c::rxe_recv_wqe>,
    pub(crate) max_sge: u32,
}

impl ReceiveQueue {
    #[inline(always)]
    pub(crate) fn post(&mut self, id: u64, list: &[c::ibv_sge]) -> Result {
        let slot = self.ring.vacant(0).ok_or(ENOMEM)?;
        let (wqe, space): (&mut c::rxe_recv_wqe, _) = slot.split().ok_or(EINVAL)?;
        let len = copy_list(space.list(), list, self.max_sge)?;
        wqe.wr_id = id;
        describe(&mut wqe.dma, len, list.len());
        self.ring.produce(1);
        Ok(())
    }
}
