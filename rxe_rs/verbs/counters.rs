// SPDX-License-Identifier: GPL-2.0

//! Counters: those of a port, and the sets that `rdma statistic qp` binds queue pairs to.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};

use super::qp_kind::Qp;
use super::Link;
use crate::os::ib::CounterSetOps;
use crate::os::loan::Owner;
use crate::os::table::Entry;
use crate::roce::counter::Counter;

/// In place of a set's number: the queue pair counts in the port's own counters.
pub(crate) const UNBOUND: u32 = 0;

pub(crate) struct Counters([Atomic<u64>; Counter::NAMES.len()]);

impl Counters {
    pub(super) const fn new() -> Self {
        Self([const { Atomic::new(0) }; Counter::NAMES.len()])
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: usize) {
        if let Some(value) = self.0.get(counter as usize) {
            value.add(amount as u64, Relaxed);
        }
    }

    pub(super) fn get(&self, index: usize) -> u64 {
        self.0.get(index).map_or(0, |value| value.load(Relaxed))
    }
}

/// A queue pair knows its set only by number, so binding needs none of its locks.
pub(crate) struct CounterSet {
    entry: Entry<Counters>,
    counters: Owner<Counters>,
}

impl CounterSetOps<Link> for CounterSet {
    fn create(link: &Link) -> Result<Self> {
        let counters = Owner::from_value(Counters::new())?;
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
            Qp::Roce(qp) => &qp.pipelines.counter_set,
            Qp::Raw(qp) => &qp.queues.endpoint.counter_set,
        };
        binding.store(set.map_or(UNBOUND, Self::number));
    }

    fn counter(&self, index: usize) -> u64 {
        self.counters.get(index)
    }
}
