// SPDX-License-Identifier: GPL-2.0

//! One value for each [`Counter`], kept per CPU. A port has these, and so has each counter set.

use crate::os::counters::PerCpuCounters;
use crate::roce::counter::Counter;

/// In place of a set's number: the queue pair counts in the port's own counters.
pub(crate) const UNBOUND: u32 = 0;

/// Indexed by [`Counter`].
pub(crate) type Counters = PerCpuCounters<{ Counter::NAMES.len() }>;
