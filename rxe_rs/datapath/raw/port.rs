// SPDX-License-Identifier: GPL-2.0

//! Steers the frames of a device's netdev to raw packet queues, by flow rules.

use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{rcu, Arc};

use super::Endpoint;
use crate::datapath::Device;
use crate::os::net::{Frame, NetDevice, OutgoingFrame, SendSocket, Tapper};
use crate::os::sync::loan::Loan;
use crate::os::sync::rcu_list::RcuList;
use crate::roce::counter::Counter;
use crate::roce::frame::{Fields, Pattern, MAX_HEADERS_LEN};

pub(crate) struct Rule {
    /// Unique within the device.
    pub(crate) serial: u64,
    pub(crate) priority: u32,
    pub(crate) pattern: Pattern,
    /// A frame that matches goes to no later rule, and not to the stack.
    pub(crate) traps: bool,
    pub(crate) endpoint: Loan<Endpoint>,
}

#[pin_data]
pub(crate) struct Port {
    pub(crate) device: Arc<Device>,
    pub(crate) netdev: ARef<NetDevice>,
    /// In the order in which they are tried: the lowest priority first, and then the oldest.
    #[pin]
    pub(crate) rules: RcuList<Rule>,
}

impl Port {
    pub(crate) fn new(device: &Arc<Device>, netdev: &NetDevice) -> Result<Arc<Self>> {
        let port = pin_init!(Self {
            device: device.clone(),
            netdev: netdev.into(),
            rules <- RcuList::new(),
        });
        Arc::pin_init(port, GFP_KERNEL)
    }

    /// Sends a frame. As with hardware, the port's own rules also get one that is meant for it.
    pub(super) fn send(&self, frame: OutgoingFrame<'_>, socket: &SendSocket) -> bool {
        if let Some(echo) = (!self.rules.is_empty()).then(|| frame.echo()).flatten() {
            self.steer(&echo);
        }
        frame.send(socket)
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
        let guard = &rcu::read_lock();
        let mut trap: Option<&Rule> = None;
        for rule in self.rules.iter(guard.into()) {
            // Once a rule has trapped the frame, only identical rules get it too: they are the
            // members of a multicast group.
            let takes = match trap {
                None => rule.pattern.matches(&fields),
                Some(trap) => rule.priority == trap.priority && rule.pattern == trap.pattern,
            };
            if !takes {
                continue;
            }
            let (queue, stats) = (rule.endpoint.select(&fields), rule.endpoint.stats());
            if !frame.for_each_segment(|segment| stats.count(queue.store(segment), 1)) {
                let reason = c"a merged frame cannot be split again";
                stats.count_drop(Counter::DropRefused, 1, reason);
            }
            trap = trap.or(rule.traps.then_some(rule));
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
