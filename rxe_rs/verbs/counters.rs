// SPDX-License-Identifier: GPL-2.0

//! Counters: those of a port, and the sets that `rdma statistic qp` binds queue pairs to.

use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;

use super::qp_kind::Qp;
use super::Link;
use crate::os::counters::PerCpuCounters;
use crate::os::rdma::CounterSetOps;
use crate::os::sync::loan::Owner;
use crate::os::sync::table::Entry;
use crate::roce::counter::Counter;

/// In place of a set's number: the queue pair counts in the port's own counters.
pub(crate) const UNBOUND: u32 = 0;

pub(crate) struct Counters(PerCpuCounters<{ Counter::NAMES.len() }>);

impl Counters {
    pub(super) fn new() -> Result<Self> {
        PerCpuCounters::new().map(Self)
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: usize) {
        self.0.add(counter as usize, amount as u64);
    }

    #[inline]
    pub(crate) fn add_two(&self, amounts: [(Counter, usize); 2]) {
        let [first, second] = amounts.map(|(counter, amount)| (counter as usize, amount as u64));
        self.0.add_two(first, second);
    }

    pub(super) fn get(&self, index: usize) -> u64 {
        self.0.sum(index)
    }
}

/// A queue pair knows its set only by number, so binding needs none of its locks.
pub(crate) struct CounterSet {
    entry: Entry<Counters>,
    counters: Owner<Counters>,
}

impl CounterSetOps<Link> for CounterSet {
    fn create(link: &Link) -> Result<Self> {
        let counters = Owner::from_value(Counters::new()?)?;
        Ok(Self {
            entry: Entry::reserve(&link.device.counter_sets)?.publish(counters.lend()),
            counters,
        })
    }

    fn number(&self) -> u32 {
        self.entry.number()
    }

    fn bind(set: Option<&Self>, qp: &Qp) {
        let binding = match qp {
            Qp::Roce(qp) => &qp.engine.counter_set,
            Qp::Raw(qp) => &qp.queues.endpoint.counter_set,
        };
        binding.store(set.map_or(UNBOUND, Self::number), Relaxed);
    }

    fn counter(&self, index: usize) -> u64 {
        self.counters.get(index)
    }
}
