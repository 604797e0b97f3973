// SPDX-License-Identifier: GPL-2.0

//! The machine's CPUs, and data that each of them has a copy of.

use kernel::cpu::{nr_cpu_ids, CpuId};
use kernel::prelude::*;

use super::bindings;

pub(crate) const MAX_CPUS: usize = kernel::bindings::CONFIG_NR_CPUS as usize;

/// The CPU that this runs on, or has just run on.
pub(crate) fn current() -> u32 {
    CpuId::current().as_u32()
}

/// Whether a tasklet can be scheduled on `cpu` from another CPU.
///
/// With `PREEMPT_RT`, a cross-CPU call may not raise one, so it runs where it is scheduled.
pub(crate) fn is_reachable(cpu: u32) -> bool {
    // SAFETY: The number is within the masks.
    !cfg!(CONFIG_PREEMPT_RT) && cpu < nr_cpu_ids() && unsafe { bindings::rdma_rs_cpu_online(cpu) }
}

/// The reachable housekeeping CPUs on the node of `cpu`.
pub(crate) fn neighbours(cpu: u32) -> impl Iterator<Item = u32> {
    (0..nr_cpu_ids()).filter(move |&other| {
        cpu < nr_cpu_ids()
            && is_reachable(other)
            // SAFETY: Both numbers are within the masks, and only possible CPUs have a node.
            && unsafe {
                bindings::rdma_rs_cpu_possible(cpu) &&
                bindings::rdma_rs_cpu_to_node(other) == bindings::rdma_rs_cpu_to_node(cpu)
                    && bindings::rdma_rs_housekeeping_cpu(other)
            }
    })
}

/// How many skbs wait in this CPU's input queue, which devices without NAPI feed.
pub(crate) fn input_queue_len() -> u32 {
    // SAFETY: The helper reads two words of some CPU's data, without a lock.
    unsafe { bindings::rdma_rs_input_queue_len() }
}

/// A value on cache lines of its own.
#[pin_data]
#[repr(align(128))]
struct Aligned<T> {
    #[pin]
    value: T,
}

/// A `T` for each possible CPU. Any CPU may use any of them.
pub(crate) struct PerCpu<T>(KVVec<Pin<KBox<Aligned<T>>>>);

impl<T> PerCpu<T> {
    pub(crate) fn new<I: PinInit<T, Error>>(init: impl Fn() -> I) -> Result<Self> {
        let mut values = KVVec::new();
        for _ in 0..nr_cpu_ids() {
            let value = init();
            let value = KBox::pin_init(try_pin_init!(Aligned { value <- value }), GFP_KERNEL)?;
            values.push(value, GFP_KERNEL)?;
        }
        Ok(Self(values))
    }

    pub(crate) fn get(&self, cpu: u32) -> Option<&T> {
        self.0.get(cpu as usize).map(|aligned| &aligned.value)
    }
}
