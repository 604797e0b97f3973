// SPDX-License-Identifier: GPL-2.0

//! The ring behind every queue.
//!
//! User space may write anything into a mapped ring at any time. So each end keeps its own index
//! and the ring's geometry to itself, and takes the other end's index only as a count.

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::abi::ring::{CONSUMER, INDEX_MASK, LOG2_SLOT_SIZE, POLLING, PRODUCER, SLOTS};
use super::abi::RingPlace;
use crate::os::ib::{Mapping, Udata};
use crate::os::shared::SharedMemory;
use crate::os::span::{Span, SpanMut};

/// Whose memory a new ring is in.
#[derive(Clone, Copy)]
pub(crate) enum Home<'a> {
    Driver,
    Process(&'a Udata<'a>, RingPlace),
}

impl<'a> Home<'a> {
    /// Where `select` of a command says, if there is a command.
    pub(crate) fn requested<T: FromBytes + IntoBytes>(
        udata: Option<&'a Udata<'a>>,
        select: impl FnOnce(T) -> RingPlace,
    ) -> Result<Self> {
        let Some(udata) = udata else {
            return Ok(Self::Driver);
        };
        Ok(match select(udata.request()?) {
            RingPlace { address: 0, len: 0 } => Self::Driver,
            place => Self::Process(udata, place),
        })
    }

    /// At least `len` bytes, which start with an empty header.
    fn memory(self, len: usize) -> Result<Arc<SharedMemory>> {
        let Self::Process(udata, place) = self else {
            return SharedMemory::new(len);
        };
        let len = len.checked_next_multiple_of(PAGE_SIZE);
        let len = len.filter(|&len| len as u64 <= place.len).ok_or(EINVAL)?;
        let memory = udata.adopt(place.address as usize, len)?;
        memory.span().copy_from([0; SLOTS].as_slice().into());
        Ok(memory)
    }
}

/// A power of two of slots, one of which stays empty. Indices in the ring are already masked.
#[derive(Clone)]
pub(crate) struct Ring {
    memory: Arc<SharedMemory>,
    slot_shift: u32,
    mask: u32,
    /// The process has the memory already, and need not map it.
    in_process: bool,
}

impl Ring {
    pub(crate) fn new(capacity: u32, slot_size: usize, home: Home<'_>) -> Result<Self> {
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
            memory: home.memory(len.ok_or(EINVAL)?)?,
            slot_shift: slot_size.trailing_zeros(),
            mask: slots.wrapping_sub(1),
            in_process: matches!(home, Home::Process(..)),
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
            .filter(|_| !self.in_process)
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
}

/// Moves a queue into a new ring in short steps, between which the queue stays in use.
pub(crate) struct Migration {
    ring: Ring,
    /// The first entry that has not been copied. Entries keep their unmasked index.
    copied: Option<u32>,
}

impl Migration {
    const ENTRIES_PER_STEP: u32 = 64;

    /// Repeats `step`, which locks the queue and calls its `move_to`, until that has finished.
    ///
    /// Fails with `EINVAL` if the entries do not fit. Rings are freed only after the last step.
    pub(crate) fn run(ring: Ring, mut step: impl FnMut(&mut Self) -> Result<bool>) -> Result {
        // Ample for an honest queue, which is not being filled while it is resized.
        let steps = (ring.capacity() / Self::ENTRIES_PER_STEP).saturating_add(1024);
        let mut migration = Self { ring, copied: None };
        for _ in 0..steps {
            if step(&mut migration)? {
                return Ok(());
            }
            kernel::task::might_sleep();
        }
        Err(EBUSY)
    }

    /// Copies some of the `count` entries from `first` on. After the last, swaps the rings.
    fn step(&mut self, old: &mut Ring, first: u32, count: u32) -> Result<bool> {
        if count > self.ring.capacity() {
            return Err(EINVAL);
        }
        let done = self.copied.map(|copied| copied.wrapping_sub(first));
        let done = done.filter(|&done| done <= count).unwrap_or(0);
        let upto = done.saturating_add(Self::ENTRIES_PER_STEP).min(count);
        for index in (done..upto).map(|age| first.wrapping_add(age)) {
            self.ring.slot(index).copy_from(old.slot(index).read_only());
        }
        self.copied = Some(first.wrapping_add(upto));
        if upto == count {
            self.ring.publish(CONSUMER, first);
            self.ring.publish(PRODUCER, first.wrapping_add(count));
            core::mem::swap(old, &mut self.ring);
        }
        Ok(upto == count)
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

    /// Takes one step of a migration, and returns whether it was the last.
    pub(crate) fn move_to(&mut self, migration: &mut Migration) -> Result<bool> {
        let len = self.len();
        migration.step(&mut self.ring, self.next.wrapping_sub(len), len)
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

    /// Tells the producer whether new entries will be noticed without a doorbell.
    pub(crate) fn announce_polling(&self, polling: bool) {
        self.ring.memory.span().store(POLLING, u32::from(polling));
    }

    /// Drops every entry.
    pub(crate) fn clear(&mut self) {
        (self.released, self.held) = (self.ring.load(PRODUCER), 0);
        self.ring.publish(CONSUMER, self.released);
    }

    /// Takes one step of a migration, and returns whether it was the last. The kernel's own
    /// producer follows. No entry may be held.
    pub(crate) fn move_to(
        &mut self,
        migration: &mut Migration,
        producer: &mut Producer,
    ) -> Result<bool> {
        let len = self.len();
        let finished = migration.step(&mut self.ring, self.released, len)?;
        if finished {
            producer.ring = self.ring.clone();
        }
        Ok(finished)
    }
}
