// SPDX-License-Identifier: GPL-2.0

//! Passes matched rendezvous from a QP's responder to its requester, which READs their data.
//!
//! Only a QP on a tag-matching SRQ has this.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};

use crate::os::sync::loan::Loan;
use crate::queue::srq::SharedQueue;
use crate::queue::tags::{TagSlots, TaggedBuffer, Tags};
use crate::roce::tags::{Handle, TagList, Transfer, Transfers, RENDEZVOUS_HEADER_LEN};

#[pin_data]
pub(crate) struct TagLink {
    pub(super) queue: Loan<SharedQueue>,
    /// The rendezvous that the responder has matched and the requester has not started.
    #[pin]
    transfers: SpinLockIrq<Transfers>,
    /// Whether `transfers` has any, for readers without a lock. Written under the tag list's.
    has_transfers: Atomic<bool>,
    /// The responder has flushed. The sending half raises `LAST_WQE_REACHED` once it has too.
    pub(super) responder_flushed: Atomic<bool>,
}

impl TagLink {
    pub(crate) fn new(queue: Loan<SharedQueue>) -> Result<Arc<Self>> {
        let transfers = new_spinlock_irq!(Transfers::default());
        Arc::pin_init(
            pin_init!(Self { queue, transfers <- transfers, has_transfers: Atomic::new(false), responder_flushed: Atomic::new(false) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    pub(super) fn tags(&self) -> Option<&Tags> {
        self.queue.tags.as_deref()
    }

    pub(super) fn start_transfer(
        &self,
        list: &mut TagList<TagSlots>,
        handle: Handle,
        headers: [u8; RENDEZVOUS_HEADER_LEN],
    ) {
        list.start_transfer(&mut self.transfers.lock(), handle, headers);
        self.has_transfers.store(true, Relaxed);
    }

    pub(super) fn take_transfer(&self) -> Option<Transfer<TaggedBuffer>> {
        if !self.has_transfers.load(Relaxed) {
            return None;
        }
        let mut list = self.tags()?.list.lock();
        let mut transfers = self.transfers.lock();
        let transfer = list.take_transfer(&mut transfers);
        self.has_transfers.store(!transfers.is_empty(), Relaxed);
        transfer
    }

    /// Drops the waiting transfers, which frees their entries in the tag list.
    pub(super) fn clear(&self) {
        while self.take_transfer().is_some() {}
        self.responder_flushed.store(false, Relaxed);
    }
}
