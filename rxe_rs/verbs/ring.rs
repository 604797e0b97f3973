// SPDX-License-Identifier: GPL-2.0

//! The ring behind every queue.
//!
//! User space may write anything into a mapped ring at any time. So each end keeps its own index
//! and the ring's geometry to itself, and takes the other end's index only as a count.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::abi::ring::{CONSUMER, INDEX_MASK, LOG2_SLOT_SIZE, PRODUCER, SLOTS};
use crate::os::ib::{Mapping, Udata};
use crate::os::shared::SharedMemory;
use crate::os::span::{Span, SpanMut};

/// A power of two of slots, one of which stays empty. Indices in the ring are already masked.
#[derive(Clone)]
pub(crate) struct Ring {
    memory: Arc<SharedMemory>,
    slot_shift: u32,
    mask: u32,
}

impl Ring {
    pub(crate) fn new(capacity: u32, slot_size: usize) -> Result<Self> {
        let slots = capacity
            .max(1)
            .checked_add(1)
            .and_then(u32::checked_next_power_of_two)
            .ok_or(EINVAL)?;
        let slot_size = slot_size.checked_next_power_of_two().ok_or(EINVAL)?;
        let len = slot_size
            .checked_mul(slots as usize)
            .and_then(|len| len.checked_add(SLOTS));
        let ring = Self {
            memory: SharedMemory::new(len.ok_or(EINVAL)?)?,
            slot_shift: slot_size.trailing_zeros(),
            mask: slots.wrapping_sub(1),
        };
        ring.memory.span().store(LOG2_SLOT_SIZE, ring.slot_shift);
        ring.memory.span().store(INDEX_MASK, ring.mask);
        Ok(ring)
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.mask
    }

    /// Offers the ring to the process behind `udata`, if there is one.
    pub(crate) fn export(&self, udata: Option<&Udata<'_>>) -> Result<Option<Mapping>> {
        udata
            .map(|udata| udata.export(self.memory.clone()))
            .transpose()
    }

    fn slot(&self, index: u32) -> SpanMut<'_> {
        let offset = ((index & self.mask) as usize).wrapping_shl(self.slot_shift);
        self.memory
            .span()
            .skip(offset.wrapping_add(SLOTS))
            .take(1usize.wrapping_shl(self.slot_shift))
    }

    fn load(&self, index: usize) -> u32 {
        self.memory.span().load_acquire(index).unwrap_or(0)
    }

    fn publish(&self, index: usize, value: u32) {
        self.memory.span().store_release(index, value & self.mask);
    }

    fn distance(&self, from: u32, to: u32) -> u32 {
        to.wrapping_sub(from) & self.mask
    }

    /// Fills this new ring with `count` entries of `old` from `first` on.
    fn adopt(&self, old: &Self, first: u32, count: u32) -> Result {
        if count > self.capacity() {
            return Err(EINVAL);
        }
        for index in 0..count {
            self.slot(index)
                .copy_from(old.slot(first.wrapping_add(index)).read_only());
        }
        self.publish(CONSUMER, 0);
        self.publish(PRODUCER, count);
        Ok(())
    }
}

/// The end that adds entries.
pub(crate) struct Producer {
    ring: Ring,
    next: u32,
}

impl Producer {
    pub(crate) fn new(ring: Ring) -> Self {
        Self { ring, next: 0 }
    }

    pub(crate) fn len(&self) -> u32 {
        self.ring.distance(self.ring.load(CONSUMER), self.next)
    }

    /// Adds the entry that `fill` writes, unless that fails. A full ring gives `ENOMEM`.
    #[inline]
    pub(crate) fn push(&mut self, fill: impl FnOnce(SpanMut<'_>) -> Option<()>) -> Result {
        if self.len() == self.ring.capacity() {
            return Err(ENOMEM);
        }
        fill(self.ring.slot(self.next)).ok_or(EINVAL)?;
        self.next = self.next.wrapping_add(1);
        self.ring.publish(PRODUCER, self.next);
        Ok(())
    }

    /// The entries that have not been consumed.
    pub(crate) fn entries(&self) -> impl Iterator<Item = SpanMut<'_>> {
        (1..=self.len()).map(|age| self.ring.slot(self.next.wrapping_sub(age)))
    }

    /// Moves the entries into the new `ring`, and goes on there. Fails if they do not fit.
    pub(crate) fn move_to(&mut self, ring: Ring) -> Result<Ring> {
        let len = self.len();
        ring.adopt(&self.ring, self.next.wrapping_sub(len), len)?;
        self.next = len;
        Ok(core::mem::replace(&mut self.ring, ring))
    }
}

/// The end that takes entries. It may read ahead of those that it gives back.
pub(crate) struct Consumer {
    ring: Ring,
    released: u32,
    /// Entries that were read and not released.
    held: u32,
}

impl Consumer {
    pub(crate) fn new(ring: Ring) -> Self {
        Self {
            ring,
            released: 0,
            held: 0,
        }
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.ring.capacity()
    }

    /// Entries that have not been read.
    pub(crate) fn len(&self) -> u32 {
        self.ring
            .distance(self.released, self.ring.load(PRODUCER))
            .saturating_sub(self.held)
    }

    /// The next entry, which stays in the ring until [`Self::release`].
    #[inline]
    pub(crate) fn read(&mut self) -> Option<Span<'_>> {
        if self.len() == 0 {
            return None;
        }
        let index = self.released.wrapping_add(self.held);
        self.held = self.held.wrapping_add(1);
        Some(self.ring.slot(index).read_only())
    }

    /// Gives the oldest entry that was read back to the producer.
    pub(crate) fn release(&mut self) {
        if let Some(held) = self.held.checked_sub(1) {
            self.held = held;
            self.released = self.released.wrapping_add(1);
            self.ring.publish(CONSUMER, self.released);
        }
    }

    /// Drops every entry.
    pub(crate) fn clear(&mut self) {
        (self.released, self.held) = (self.ring.load(PRODUCER), 0);
        self.ring.publish(CONSUMER, self.released);
    }

    /// Moves the unread entries into the new `ring`, and goes on there. Fails if they do not fit.
    ///
    /// Returns the old ring, and a producer that continues after the entries.
    pub(crate) fn move_to(&mut self, ring: Ring) -> Result<(Ring, Producer)> {
        let len = self.len();
        ring.adopt(&self.ring, self.released.wrapping_add(self.held), len)?;
        let producer = Producer {
            ring: ring.clone(),
            next: len,
        };
        Ok((core::mem::replace(self, Self::new(ring)).ring, producer))
    }
}
