// SPDX-License-Identifier: GPL-2.0

//! The table of which UD QPs are attached to which multicast groups.

use kernel::rbtree::RBTree;

use crate::roce::ip_udp::Gid;
use crate::roce::number::Qpn;

/// The attachments of one device, ordered by group.
pub(crate) struct Groups {
    /// The keys are an MGID and a QPN.
    pub(crate) attachments: RBTree<(Gid, u32), ()>,
    pub(crate) count: u32,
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
