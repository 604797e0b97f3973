// SPDX-License-Identifier: GPL-2.0

//! Attaches a UD QP to a multicast group, and joins the IP group that carries its packets.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::limits::MAX_QPS_PER_GROUP;
use super::Link;
use crate::datapath::Device;
use crate::memory::Share;
use crate::os::net::GroupMembership;
use crate::roce::ip_udp::Gid;
use crate::roce::number::Qpn;

/// The attachment of one QP to one group. Dropping it detaches the QP, and sleeps.
pub(super) struct Attachment {
    device: Arc<Device>,
    pub(super) group: Gid,
    /// How often the QP has been attached to the group, and not detached.
    pub(super) count: u64,
    qp: Qpn,
    _membership: GroupMembership,
    _share: Share,
}

impl Attachment {
    /// The QP must not be attached to the group already.
    pub(super) fn new(link: &Link, group: Gid, qp: Qpn) -> Result<Self> {
        let share = link.attachments.take()?;
        let membership = link.ip_groups.join(&link.netdev, group.octets())?;
        link.device.groups.attach(group, qp, MAX_QPS_PER_GROUP)?;
        Ok(Self {
            device: link.device.clone(),
            group,
            count: 1,
            qp,
            _membership: membership,
            _share: share,
        })
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.device.groups.detach(self.group, self.qp);
    }
}
