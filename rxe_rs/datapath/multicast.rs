// SPDX-License-Identifier: GPL-2.0

//! The table of which UD QPs are attached to which multicast groups.

use kernel::prelude::*;
use kernel::sync::{new_mutex, rcu, Mutex};

use crate::os::random;
use crate::os::refusal::ensure;
use crate::os::sync::rcu_list::RcuList;
use crate::roce::ip_udp::Gid;
use crate::roce::number::Qpn;

type Bucket = RcuList<(Gid, Qpn)>;

/// The attachments of one device, hashed by MGID. Packets read them without a lock.
#[pin_data]
pub(crate) struct Groups {
    #[pin]
    buckets: [Bucket; 256],
    /// Odd and secret, so that a program cannot choose groups that share a bucket.
    multiplier: u128,
    #[pin]
    attaching: Mutex<()>,
}

impl Groups {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            buckets <- pin_init::pin_init_array_from_fn(|_| RcuList::new()),
            multiplier: random::<u128>() | 1,
            attaching <- new_mutex!(()),
        })
    }

    #[expect(clippy::indexing_slicing, reason = "there is a bucket for each byte")]
    fn bucket(&self, group: Gid) -> &Bucket {
        let product = u128::from_be_bytes(group.octets()).wrapping_mul(self.multiplier);
        &self.buckets[usize::from(product.to_be_bytes()[0])]
    }

    pub(super) fn members<'a>(
        &'a self,
        group: Gid,
        guard: &'a rcu::Guard,
    ) -> impl Iterator<Item = Qpn> + 'a {
        let all = self.bucket(group).iter(guard.into());
        all.filter_map(move |&(other, qp)| (other == group).then_some(qp))
    }

    /// Fails if the group has `limit` members already. Sleeps.
    pub(crate) fn attach(&self, group: Gid, qp: Qpn, limit: u32) -> Result {
        let _attaching = self.attaching.lock();
        let has_room = self.members(group, &rcu::read_lock()).count() < limit as usize;
        ensure(has_room, ENOMEM, "the group has max_mcast_qp_attach QPs")?;
        self.bucket(group).insert((group, qp), |_| true)
    }

    /// Sleeps. A packet that is being delivered may still reach the QP.
    pub(crate) fn detach(&self, group: Gid, qp: Qpn) {
        self.bucket(group).retain(|&other| other != (group, qp));
    }
}
