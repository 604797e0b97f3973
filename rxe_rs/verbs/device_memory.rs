// SPDX-License-Identifier: GPL-2.0

//! The verbs on device memory (`ibv_alloc_dm`): zeroed kernel pages, which their process maps.

use kernel::page::{PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::Arc;

use super::limits::MAX_DEVICE_MEMORY;
use super::Link;
use crate::control::abi::{Feature, Verb};
use crate::memory::Share;
use crate::os::rdma::{DmOps, Mapping, Udata};
use crate::os::refusal::refuse;
use crate::os::shared::SharedMemory;

pub(crate) struct Dm {
    pub(super) memory: Arc<SharedMemory>,
    mapping: Mapping,
    _share: Share,
}

impl DmOps<Link> for Dm {
    fn allocate(link: &Link, len: u64, log2_alignment: u32, udata: Udata<'_>) -> Result<Self> {
        link.call(Verb::AllocDm, true)?
            .require(Feature::DeviceMemory)?;
        if !(1..=MAX_DEVICE_MEMORY.into()).contains(&len) || log2_alignment > PAGE_SHIFT as u32 {
            let reason = "the length is zero or above max_dm_size, or the alignment above a page";
            return Err(refuse(EINVAL, reason));
        }
        let len = (len as usize).next_multiple_of(PAGE_SIZE);
        let share = link.device_memory.take_many(len as u32)?;
        let memory = SharedMemory::new(len)?;
        Ok(Self {
            mapping: udata.export(memory.clone())?,
            memory,
            _share: share,
        })
    }

    fn mapping(&self) -> &Mapping {
        &self.mapping
    }
}
