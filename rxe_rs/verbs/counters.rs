// SPDX-License-Identifier: GPL-2.0

//! The counter sets that `rdma statistic qp` binds QPs to.

use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;

use super::qp_kind::Qp;
use super::Link;
use crate::datapath::{Counters, UNBOUND};
use crate::os::rdma::CounterSetOps;
use crate::os::sync::loan::Owner;
use crate::os::sync::table::Entry;

/// A QP refers to its set only by number, so binding takes none of the QP's locks.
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
        self.counters.sum(index)
    }
}
