// SPDX-License-Identifier: GPL-2.0

//! Steers the frames of a device's netdev to raw packet queues, by flow rules.

use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

use super::Endpoint;
use crate::datapath::Device;
use crate::os::net::{Frame, NetDevice, OutgoingFrame, SendSocket, Tapper};
use crate::os::sync::bottom_half::{new_spinlock_bh, SpinLockBh};
use crate::os::sync::loan::Loan;
use crate::roce::counter::Counter;
use crate::roce::frame::{Fields, Pattern, MAX_HEADERS_LEN};

/// Orders the flow rules. The lowest is tried first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: u32,
    /// Unique, and greater for a later rule.
    pub(crate) serial: u64,
}

#[derive(Clone)]
pub(crate) struct Rule {
    pub(crate) pattern: Pattern,
    /// A frame that matches goes to no later rule, and not to the stack.
    pub(crate) traps: bool,
    pub(crate) endpoint: Loan<Endpoint>,
}

#[pin_data]
pub(crate) struct Port {
    pub(crate) device: Arc<Device>,
    pub(crate) netdev: ARef<NetDevice>,
    #[pin]
    rules: SpinLockBh<RBTree<Rank, Rule>>,
    has_rules: Atomic<bool>,
}

impl Port {
    pub(crate) fn new(device: &Arc<Device>, netdev: &NetDevice) -> Result<Arc<Self>> {
        let port = pin_init!(Self {
            device: device.clone(),
            netdev: netdev.into(),
            rules <- new_spinlock_bh!(RBTree::new()),
            has_rules: Atomic::new(false),
        });
        Arc::pin_init(port, GFP_KERNEL)
    }

    pub(crate) fn add(&self, rule: RBTreeNode<Rank, Rule>) {
        let mut rules = self.rules.lock();
        rules.insert(rule);
        self.has_rules.store(true, Relaxed);
    }

    /// Returns whether other rules are left.
    pub(crate) fn remove(&self, rank: Rank) -> bool {
        let mut rules = self.rules.lock();
        rules.remove(&rank);
        self.has_rules.store(!rules.is_empty(), Relaxed);
        !rules.is_empty()
    }

    /// Sends a frame. As with hardware, the port's own rules also get one that is meant for it.
    pub(super) fn send(&self, frame: OutgoingFrame<'_>, socket: &SendSocket) -> bool {
        if let Some(echo) = self.has_rules.load(Relaxed).then(|| frame.echo()).flatten() {
            self.steer(&echo);
        }
        frame.send(socket)
    }

    /// The first rule from `from` on that is `wanted`. Frames are stored without the lock.
    fn find(&self, from: Rank, wanted: impl Fn(Rank, &Rule) -> bool) -> Option<(Rank, Rule)> {
        let mut rules = self.rules.lock();
        let mut cursor = rules.cursor_lower_bound_mut(&from)?;
        loop {
            let (&rank, rule) = cursor.current();
            if wanted(rank, rule) {
                return Some((rank, rule.clone()));
            }
            cursor = cursor.move_next()?;
        }
    }

    /// Gives the frame to the rules that it matches, and returns whether one has trapped it.
    fn steer(&self, frame: &Frame<'_>) -> bool {
        let mut headers = [0; MAX_HEADERS_LEN];
        let headers = headers
            .get_mut(..frame.len().min(MAX_HEADERS_LEN))
            .unwrap_or_default();
        if frame.copy_to(0, (&mut *headers).into()).is_none() {
            return false;
        }
        let fields = Fields::parse(headers);
        let mut from = Rank::default();
        // Once a rule has trapped the frame, only identical rules get it too: they are the
        // members of a multicast group.
        let mut trap = None;
        while let Some((rank, rule)) = self.find(from, |rank, rule| match &trap {
            None => rule.pattern.matches(&fields),
            Some((priority, pattern)) => rank.priority == *priority && rule.pattern == *pattern,
        }) {
            let (queue, stats) = (rule.endpoint.select(&fields), rule.endpoint.stats());
            if !frame.for_each_segment(|segment| stats.count(queue.store(segment), 1)) {
                stats.count_drop(
                    Counter::DropRefused,
                    1,
                    c"a merged frame cannot be split again",
                );
            }
            trap = trap.or(rule.traps.then_some((rank.priority, rule.pattern)));
            from = Rank {
                serial: rank.serial.saturating_add(1),
                ..rank
            };
        }
        trap.is_some()
    }
}

impl Tapper for Port {
    fn takes(&self, frame: &Frame<'_>) -> bool {
        // A network device that has moved is another namespace's, though its RDMA device lingers.
        self.device.net.contains(&self.netdev) && self.steer(frame)
    }
}
