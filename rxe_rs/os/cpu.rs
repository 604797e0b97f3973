// SPDX-License-Identifier: GPL-2.0

//! Choosing a CPU for deferred work.

use kernel::cpu::CpuId;

use super::bindings;

/// A wish for a CPU. Any number is harmless: one that is not online is not followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cpu(pub(crate) u32);

impl Cpu {
    /// The CPU that this runs on, or has just run on.
    pub(crate) fn current() -> Self {
        Self(CpuId::current().as_u32())
    }

    /// Any CPU that takes background work. Equal seeds give equal choices.
    pub(crate) fn any(seed: u32) -> Option<Self> {
        Self(u32::MAX).other(seed)
    }

    /// Another CPU that takes background work, if there is one. Equal seeds give equal choices.
    pub(crate) fn other(self, seed: u32) -> Option<Self> {
        // SAFETY: Any numbers may be passed.
        unsafe { bindings::rdma_rs_find_cpu(seed, self.0) }
            .try_into()
            .ok()
            .map(Self)
    }
}
