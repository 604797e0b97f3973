// SPDX-License-Identifier: GPL-2.0

//! Gives the scheduling policy its view of the machine.

use kernel::sync::atomic::{Atomic, Relaxed};

use crate::os::cpu;
use crate::sched::placement::Cpus;

/// The load of each CPU, from all devices. It changes only when a half's placement is reviewed.
static LOADS: [Atomic<i32>; cpu::MAX_CPUS] = [const { Atomic::new(0) }; cpu::MAX_CPUS];

pub(super) struct Machine;

impl Cpus for Machine {
    fn neighbours(&self, cpu: u32) -> impl Iterator<Item = u32> {
        cpu::neighbours(cpu)
    }

    fn is_reachable(&self, cpu: u32) -> bool {
        cpu::is_reachable(cpu)
    }

    fn load(&self, cpu: u32) -> u32 {
        LOADS
            .get(cpu as usize)
            .map_or(0, |load| load.load(Relaxed) as u32)
    }

    fn add_load(&self, cpu: u32, change: i32) {
        if let Some(load) = LOADS.get(cpu as usize) {
            load.add(change, Relaxed);
        }
    }

    fn input_queue_len(&self) -> u32 {
        cpu::input_queue_len()
    }
}
