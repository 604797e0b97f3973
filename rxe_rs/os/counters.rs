// SPDX-License-Identifier: GPL-2.0

//! Statistics that each CPU keeps for itself.

use core::ptr::NonNull;

use kernel::prelude::*;

use super::bindings;

/// `N` counters that wrap, and may be added to in any context. An index beyond them is ignored.
///
/// # Invariants
///
/// The pointer is this value's own per-CPU allocation of `N` counters.
pub(crate) struct PerCpuCounters<const N: usize>(NonNull<u64>);

// SAFETY: Per-CPU memory may be freed on any CPU.
unsafe impl<const N: usize> Send for PerCpuCounters<N> {}
// SAFETY: Each CPU writes its own counters alone, in steps that interrupts cannot divide.
unsafe impl<const N: usize> Sync for PerCpuCounters<N> {}

impl<const N: usize> PerCpuCounters<N> {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: It may be called wherever sleeping is allowed.
        let counters = unsafe { bindings::rdma_rs_counters_alloc(N) };
        // INVARIANT: They were just allocated.
        NonNull::new(counters).map(Self).ok_or(ENOMEM)
    }

    fn place(&self, index: usize) -> Option<*mut u64> {
        (index < N).then(|| self.0.as_ptr().wrapping_add(index))
    }

    #[inline]
    pub(crate) fn add(&self, index: usize, amount: u64) {
        if let Some(counter) = self.place(index) {
            // SAFETY: By the invariant, it is a per-CPU counter.
            unsafe { bindings::rdma_rs_counter_add(counter, amount) };
        }
    }

    pub(crate) fn sum(&self, index: usize) -> u64 {
        let Some(counter) = self.place(index) else {
            return 0;
        };
        (0..kernel::cpu::nr_cpu_ids())
            // SAFETY: The number is within the mask.
            .filter(|&cpu| unsafe { bindings::rdma_rs_cpu_possible(cpu) })
            // SAFETY: By the invariant, each possible CPU has a copy of the counter.
            .map(|cpu| unsafe { bindings::rdma_rs_counter_read(counter, cpu) })
            .fold(0, u64::wrapping_add)
    }
}

impl<const N: usize> Drop for PerCpuCounters<N> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. It may be called in any context.
        unsafe { bindings::free_percpu(self.0.as_ptr().cast()) };
    }
}
