// SPDX-License-Identifier: GPL-2.0

//! Attaches a UD QP to a multicast group, and joins the IP group that carries its packets.

use kernel::prelude::*;
use kernel::rbtree::RBTreeNode;
use kernel::sync::Arc;

use super::limits::{MAX_GROUP_ATTACHMENTS, MAX_QPS_PER_GROUP};
use super::Link;
use crate::datapath::Device;
use crate::os::net::GroupMembership;
use crate::os::refusal::refuse;
use crate::roce::ip_udp::Gid;
use crate::roce::number::Qpn;

/// The attachment of one QP to one group. Dropping it detaches the QP, and sleeps.
pub(super) struct Attachment {
    device: Arc<Device>,
    pub(super) group: Gid,
    qp: Qpn,
    _membership: GroupMembership,
}

impl Attachment {
    /// The QP must not be attached to the group already.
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
