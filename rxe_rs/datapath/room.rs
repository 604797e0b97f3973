// SPDX-License-Identifier: GPL-2.0

//! The memory for requests in progress, which a queue pair holds only while it sends.
//!
//! At rest it has room for one request, so it makes progress even if it can get no more.

use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::atomic::{Full, Relaxed};
use kernel::sync::barrier::smp_mb;

use super::{Pipelines, SendSide};
use crate::os::GFP_OPTIONAL;
use crate::roce::qp::Next;
use crate::roce::send::Slot;
use crate::roce::time::Nanos;
use crate::verbs::send_queue::{Copies, Dimensions};

/// A queue pair comes to rest when it has nothing in progress, this long after its last request.
pub(super) const REST_AFTER: Nanos = 500_000_000;

/// The sender's slots, and the send queue's copies for as many requests.
pub(super) struct Room {
    slots: KVVec<Slot>,
    copies: Copies,
}

impl Room {
    pub(super) fn new(dimensions: Dimensions, flags: Flags) -> Result<Self> {
        Ok(Self {
            slots: KVVec::from_elem(Slot::default(), dimensions.slots, flags)?,
            copies: Copies::new(dimensions, flags)?,
        })
    }
}

impl SendSide {
    /// Moves the requests in progress, which must fit, to `room`, and leaves the old one there.
    pub(super) fn exchange_room(&mut self, room: &mut Room) {
        self.sender.exchange_slots(&mut room.slots);
        self.queue.exchange_copies(&mut room.copies);
    }

    /// Ends a run that has found nothing more to do, and says when to look again.
    #[inline(always)]
    pub(super) fn rest(&mut self, qp: &Pipelines, now: Nanos) -> Next {
        if self.resting_room.is_none() || !self.sender.is_empty() {
            return Next::Idle;
        }
        if now < self.rest_at {
            return Next::At(self.rest_at);
        }
        qp.may_lack_room.store(true, Relaxed);
        // Pairs with `make_room`: either it sees the flag, or this sees what was posted.
        smp_mb(Full);
        if let Some(mut room) = self.resting_room.take_if(|_| self.queue.len() == 0) {
            self.exchange_room(&mut room);
        }
        Next::Idle
    }
}

impl Pipelines {
    /// Comes before a doorbell. Sleeps.
    pub(crate) fn make_room(&self) {
        smp_mb(Full);
        if !self.may_lack_room.load(Relaxed) || !self.state().sends() {
            return;
        }
        let lacking = self.inspect(|_, halves| halves.send.as_ref()?.queue.lacking());
        let mut room = lacking
            .and_then(|dimensions| Room::new(dimensions, GFP_OPTIONAL).ok())
            .and_then(|room| KBox::new(room, GFP_OPTIONAL).ok());
        self.inspect(|_, halves| {
            let Some(side) = halves.send else { return };
            if let Some(mut room) = room.take_if(|_| side.queue.lacking().is_some()) {
                side.exchange_room(&mut room);
                side.resting_room = Some(room);
            }
            self.may_lack_room
                .store(side.queue.lacking().is_some(), Relaxed);
        });
    }
}
