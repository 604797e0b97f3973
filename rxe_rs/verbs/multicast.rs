// SPDX-License-Identifier: GPL-2.0

//! Which UD queue pairs are attached to which multicast groups.

use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::Arc;

use super::device::Device;
use super::limits::{MAX_GROUP_ATTACHMENTS, MAX_QPS_PER_GROUP};
use super::Link;
use crate::os::net::GroupMembership;
use crate::os::refusal::refuse;
use crate::roce::ip_udp::Gid;
use crate::roce::number::Qpn;

/// The attachments of one device, ordered by group.
pub(crate) struct Groups {
    attachments: RBTree<(Gid, u32), ()>,
    count: u32,
}

impl Groups {
    pub(super) fn new() -> Self {
        Self {
            attachments: RBTree::new(),
            count: 0,
        }
    }

    pub(crate) fn members(&self, group: Gid) -> impl Iterator<Item = Qpn> + use<'_> {
        let mut from = 0;
        core::iter::from_fn(move || {
            let (&(found, qp), ()) = self
                .attachments
                .cursor_lower_bound(&(group, from))?
                .current();
            from = qp.saturating_add(1);
            (found == group).then_some(Qpn::new(qp))
        })
    }
}

/// One queue pair's place in one group. Dropping it sleeps.
pub(super) struct Attachment {
    device: Arc<Device>,
    pub(super) group: Gid,
    qp: Qpn,
    _membership: GroupMembership,
}

impl Attachment {
    /// The queue pair must not be attached to the group already.
    pub(super) fn new(link: &Link, group: Gid, qp: Qpn) -> Result<Self> {
        let node = RBTreeNode::new((group, qp.get()), (), GFP_KERNEL_ACCOUNT)?;
        let membership = link.ip_groups.join(&link.netdev, group.octets())?;
        let mut groups = link.device.groups.lock();
        if groups.count >= MAX_GROUP_ATTACHMENTS
            || groups.members(group).count() >= MAX_QPS_PER_GROUP as usize
        {
            return Err(refuse(
                ENOMEM,
                "the group or the device has no room for another attachment",
            ));
        }
        groups.attachments.insert(node);
        groups.count = groups.count.saturating_add(1);
        Ok(Self {
            device: link.device.clone(),
            group,
            qp,
            _membership: membership,
        })
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut groups = self.device.groups.lock();
        groups.attachments.remove(&(self.group, self.qp.get()));
        groups.count = groups.count.saturating_sub(1);
    }
}
