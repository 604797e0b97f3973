// SPDX-License-Identifier: GPL-2.0

//! One value for each [`Counter`], kept per CPU. A port has these, and so has each counter set.

use kernel::prelude::*;

use crate::os::counters::PerCpuCounters;
use crate::roce::counter::Counter;

/// In place of a set's number: the queue pair counts in the port's own counters.
pub(crate) const UNBOUND: u32 = 0;

pub(crate) struct Counters(PerCpuCounters<{ Counter::NAMES.len() }>);

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        PerCpuCounters::new().map(Self)
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: usize) {
        self.0.add(counter as usize, amount as u64);
    }

    pub(crate) fn get(&self, index: usize) -> u64 {
        self.0.sum(index)
    }
}
