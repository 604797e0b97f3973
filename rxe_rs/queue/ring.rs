// SPDX-License-Identifier: GPL-2.0

//! The single-producer, single-consumer ring behind every queue.
//!
//! User space may write anything into a mapped ring at any time. So each end keeps a private copy
//! of its own index and of the ring's size, and uses the other end's index only to count entries.

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::abi::ring::{CONSUMER, INDEX_MASK, LOG2_SLOT_SIZE, POLLING, PRODUCER, SLOTS};
use super::abi::{CreateQueueCommand, RingPlace};
use crate::os::rdma::types::QueueFlags;
use crate::os::rdma::{Mapping, Udata};
use crate::os::refusal::{refuse, OrRefuse};
use crate::os::shared::SharedMemory;
use crate::os::span::{Span, SpanMut};

/// Free-running indices start shortly before they wrap, so that every program exercises the wrap.
const FIRST_FREE_INDEX: u32 = 0u32.wrapping_sub(256);

/// What a command asks of a new ring, beyond its size.
#[derive(Clone, Copy, Default)]
pub(crate) struct RingOptions<'a> {
    /// Memory that the process provides, instead of memory that the driver allocates.
    offered: Option<(&'a Udata<'a>, RingPlace)>,
    pub(crate) direct: bool,
    /// The ring is for a process, not for a kernel caller.
    pub(crate) mapped: bool,
}

impl<'a> RingOptions<'a> {
    pub(crate) fn new(
        udata: Option<&'a Udata<'a>>,
        place: RingPlace,
        flags: QueueFlags,
    ) -> Result<Self> {
        if !flags.is_within(QueueFlags::DIRECT) {
            return Err(refuse(EOPNOTSUPP, "a flag of the queue is unknown"));
        }
        let is_offered = (place.address, place.len) != (0, 0);
        Ok(Self {
            offered: udata.zip(is_offered.then_some(place)),
            direct: flags.has(QueueFlags::DIRECT),
            mapped: udata.is_some(),
        })
    }

    /// Reads the options from the command that creates a queue with one ring, if there is one.
    pub(crate) fn requested(udata: Option<&'a Udata<'a>>) -> Result<Self> {
        let command: CreateQueueCommand = udata.map_or(Ok(Default::default()), Udata::request)?;
        Self::new(udata, command.ring, command.flags)
    }

    /// Allocates or adopts at least `len` bytes, whose header is zeroed.
    fn memory(self, len: usize) -> Result<Arc<SharedMemory>> {
        let Some((udata, place)) = self.offered else {
            return SharedMemory::new(len);
        };
        let len = len.checked_next_multiple_of(PAGE_SIZE);
        let len = len
            .filter(|&len| len as u64 <= place.len)
            .or_refuse(EINVAL, "the memory is too short for the ring")?;
        let memory = udata.adopt(place.address, len as u64)?;
        memory.span().copy_from([0; SLOTS].as_slice().into());
        Ok(memory)
    }
}

/// A ring's memory and size. The number of slots is a power of two, and one always stays empty.
#[derive(Clone)]
pub(crate) struct Ring {
    memory: Arc<SharedMemory>,
    slot_shift: u32,
    mask: u32,
    /// The ring is in the direct format, whose indices run freely. Otherwise they are stored
    /// masked.
    direct: bool,
}

impl Ring {
    pub(crate) fn new(capacity: u32, slot_size: usize, options: RingOptions<'_>) -> Result<Self> {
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
            memory: options.memory(len.ok_or(EINVAL)?)?,
            slot_shift: slot_size.trailing_zeros(),
            mask: slots.wrapping_sub(1),
            direct: options.direct,
        };
        ring.memory.span().store(LOG2_SLOT_SIZE, ring.slot_shift);
        ring.memory.span().store(INDEX_MASK, ring.mask);
        ring.publish(PRODUCER, ring.first_index());
        ring.publish(CONSUMER, ring.first_index());
        Ok(ring)
    }

    pub(crate) fn is_direct(&self) -> bool {
        self.direct
    }

    fn first_index(&self) -> u32 {
        if self.direct {
            FIRST_FREE_INDEX
        } else {
            0
        }
    }

    /// The bits of an index that are stored in the ring.
    fn index_bits(&self) -> u32 {
        if self.direct {
            u32::MAX
        } else {
            self.mask
        }
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.mask
    }

    /// Makes an mmap entry for the process behind `udata`, unless it provided the memory itself.
    pub(crate) fn export(&self, udata: Option<&Udata<'_>>) -> Result<Option<Mapping>> {
        udata
            .filter(|_| !self.memory.is_adopted())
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
        self.memory
            .span()
            .store_release(index, value & self.index_bits());
    }

    fn distance(&self, from: u32, to: u32) -> u32 {
        to.wrapping_sub(from) & self.index_bits()
    }
}

/// Resizes a queue: copies its entries to a new ring in short steps, between which it stays in use.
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
        // Bounds the loop against a process that keeps filling the queue during the resize.
        let steps = (ring.capacity() / Self::ENTRIES_PER_STEP).saturating_add(1024);
        let mut migration = Self { ring, copied: None };
        for _ in 0..steps {
            if step(&mut migration)? {
                return Ok(());
            }
            kernel::task::might_sleep();
        }
        Err(refuse(EBUSY, "the queue fills faster than it can be moved"))
    }

    /// Copies some of the `count` entries from `first` on. After the last, swaps the rings.
    fn step(&mut self, old: &mut Ring, first: u32, count: u32) -> Result<bool> {
        if count > self.ring.capacity() {
            let reason = "the entries in the queue do not fit the new size";
            return Err(refuse(EINVAL, reason));
        }
        let done = self.copied.map(|copied| copied.wrapping_sub(first));
        let done = done.filter(|&done| done <= count).unwrap_or(0);
        let upto = done.saturating_add(Self::ENTRIES_PER_STEP).min(count);
        for index in (done..upto).map(|age| first.wrapping_add(age)) {
            self.ring.slot(index).copy_from(old.slot(index).read_only());
        }
        self.copied = Some(first.wrapping_add(upto));
        if upto == count {
            self.ring.direct = old.direct;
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
        Self {
            next: ring.first_index(),
            ring,
        }
    }

    /// The entries in the ring. If the consumer index is out of range, the ring counts as full.
    pub(crate) fn len(&self) -> u32 {
        let len = self.ring.distance(self.ring.load(CONSUMER), self.next);
        len.min(self.ring.capacity())
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.ring.capacity()
    }

    /// Adds the entry that `fill` writes, unless that fails. A full ring gives `ENOMEM`.
    #[inline]
    pub(crate) fn push(&mut self, fill: impl FnOnce(SpanMut<'_>) -> Option<()>) -> Result {
        if self.len() == self.ring.capacity() {
            return Err(refuse(ENOMEM, "the queue is full"));
        }
        fill(self.ring.slot(self.next)).ok_or(EINVAL)?;
        self.next = self.next.wrapping_add(1);
        self.ring.publish(PRODUCER, self.next);
        Ok(())
    }

    /// Takes one step of a migration, and returns whether it was the last.
    pub(crate) fn move_to(&mut self, migration: &mut Migration) -> Result<bool> {
        let len = self.len();
        migration.step(&mut self.ring, self.next.wrapping_sub(len), len)
    }
}

/// The end that takes entries. It may read several before it releases their slots.
pub(crate) struct Consumer {
    ring: Ring,
    released: u32,
    /// Entries that were read and not released.
    held: u32,
}

impl Consumer {
    pub(crate) fn new(ring: Ring) -> Self {
        Self {
            released: ring.first_index(),
            ring,
            held: 0,
        }
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.ring.capacity()
    }

    /// The unread entries before the producer index `end`, or `None` if that is out of range.
    fn unread(&self, end: u32) -> Option<u32> {
        Some(self.ring.distance(self.released, end))
            .filter(|&len| len <= self.ring.capacity())?
            .checked_sub(self.held)
    }

    /// Entries that have not been read.
    pub(crate) fn len(&self) -> u32 {
        self.unread(self.ring.load(PRODUCER)).unwrap_or(0)
    }

    /// Whether [`Self::read`] would yield nothing.
    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.unread(self.ring.load(PRODUCER)) == Some(0)
    }

    /// Whether the producer index is out of range.
    pub(crate) fn is_corrupt(&self) -> bool {
        self.unread(self.ring.load(PRODUCER)).is_none()
    }

    /// The unread entry that has `skipped` before it.
    pub(crate) fn peek(&self, skipped: u32) -> Option<Span<'_>> {
        let index = self.released.wrapping_add(self.held).wrapping_add(skipped);
        (skipped < self.len()).then(|| self.ring.slot(index).read_only())
    }

    /// The next entry, which keeps its slot until [`Self::release`].
    ///
    /// A producer index that is out of range yields one empty entry, which fails like any malformed
    /// WQE. Reading then continues from that index.
    #[inline]
    pub(crate) fn read(&mut self) -> Option<Span<'_>> {
        let end = self.ring.load(PRODUCER);
        let unread = self.unread(end);
        if unread == Some(0) {
            return None;
        }
        let index = self.released.wrapping_add(self.held);
        self.held = self.held.wrapping_add(1);
        if unread.is_none() {
            self.released = end.wrapping_sub(self.held);
            return Some([].as_slice().into());
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(capacity: u32, direct: bool) -> (Producer, Consumer) {
        let options = RingOptions {
            direct,
            ..RingOptions::default()
        };
        let ring = Ring::new(capacity, 4, options).unwrap();
        (Producer::new(ring.clone()), Consumer::new(ring))
    }

    fn push(producer: &mut Producer, value: u32) -> Result {
        producer.push(|slot| slot.store(0, value))
    }

    fn pop(consumer: &mut Consumer) -> Option<u32> {
        let value = consumer.read()?.load(0);
        consumer.release();
        value
    }

    #[test]
    fn entries_keep_their_order_across_the_wrap() {
        for direct in [false, true] {
            let (mut producer, mut consumer) = ends(3, direct);
            for first in (0..600).step_by(3) {
                (first..first + 3).for_each(|value| push(&mut producer, value).unwrap());
                assert_eq!(push(&mut producer, 0), Err(ENOMEM));
                assert!(core::iter::from_fn(|| pop(&mut consumer)).eq(first..first + 3));
            }
        }
    }

    #[test]
    fn a_producer_index_out_of_range_yields_one_empty_entry() {
        let (producer, mut consumer) = ends(3, true);
        producer.ring.publish(PRODUCER, 1000);
        assert_eq!(consumer.read().map(|entry| entry.len()), Some(0));
        assert!(consumer.read().is_none());
    }
}
