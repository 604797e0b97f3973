// SPDX-License-Identifier: GPL-2.0

//! The tag list of an SRQ: its tagged buffers, and its count of unexpected messages.
//!
//! Entries are hashed by mask and tag, so a match costs one look-up for each distinct mask. An
//! entry that is added while the application has unexpected messages left to handle is *held*: it
//! matches nothing until the counts agree, because one of those messages may be meant for it.

use core::iter::successors;
use core::ops::DerefMut;

use super::super::work::Receive;
use super::{Transfer, RENDEZVOUS_HEADER_LEN};

/// Names an entry. Handles count upwards, so one recurs only after 2^31 or more additions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Handle(pub(crate) u32);

/// A tagged buffer. It takes a message whose tag, under `mask`, is `tag`.
#[derive(Clone, Copy)]
pub(crate) struct Posting<B> {
    pub(crate) tag: u64,
    pub(crate) mask: u64,
    pub(crate) receive: Receive,
    pub(crate) buffer: B,
}

#[derive(Clone, Copy)]
struct Entry<B> {
    posting: Posting<B>,
    handle: Handle,
    /// The order of addition. Of several matching entries, the lowest rank wins.
    rank: u64,
    /// Set once a rendezvous has taken it. It is then in a [`Transfers`], and not in a bucket.
    headers: Option<[u8; RENDEZVOUS_HEADER_LEN]>,
    next: Option<Handle>,
}

/// The first and the last of a queue of entries.
type Chain = Option<(Handle, Handle)>;

/// One QP's matched rendezvous, oldest first. They still count against the list's capacity.
#[derive(Default)]
pub(crate) struct Transfers(Chain);

impl Transfers {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

/// One element of each of the list's three tables (entries, hash buckets and masks), so that one
/// allocation holds them all.
#[derive(Clone, Copy)]
pub(crate) struct TagSlot<B> {
    entry: Option<Entry<B>>,
    bucket: Chain,
    /// A mask in use, and how many listed entries have it.
    mask: (u64, u32),
}

impl<B> TagSlot<B> {
    pub(crate) const EMPTY: Self = Self {
        entry: None,
        bucket: None,
        mask: (0, 0),
    };

    /// How many slots a list of `capacity` entries needs. Half stay empty, so a free one is soon
    /// found.
    pub(crate) fn needed_for(capacity: u16) -> usize {
        usize::from(capacity).saturating_mul(2).next_power_of_two()
    }
}

/// A tag list in the slots `S`.
///
/// # Invariants
///
/// An entry is in the slot that its handle names, and in exactly one chain. `len` counts the
/// entries.
pub(crate) struct TagList<S> {
    slots: S,
    capacity: u16,
    len: u16,
    masks: usize,
    /// The hash key. It keeps an application from choosing tags that all collide.
    secret: [u64; 2],
    next_handle: u32,
    added: u64,
    /// Entries from this rank on are held.
    held_from: u64,
    /// How many unexpected messages have begun, and how many the application has reported handled.
    unexpected: u32,
    handled: u32,
}

impl<B: Copy, S: DerefMut<Target = [TagSlot<B>]>> TagList<S> {
    /// `slots` has [`TagSlot::needed_for`] empty elements, and `secret` is random.
    pub(crate) fn new(slots: S, capacity: u16, secret: [u64; 2]) -> Self {
        Self {
            slots,
            capacity,
            len: 0,
            masks: 0,
            secret: secret.map(|factor| factor | 1),
            next_handle: 0,
            added: 0,
            held_from: 0,
            unexpected: 0,
            handled: 0,
        }
    }

    /// Appends an entry, unless the list is full.
    pub(crate) fn add(&mut self, posting: Posting<B>) -> Option<Handle> {
        if self.len >= self.capacity {
            return None;
        }
        let handle = (0..self.slots.len() as u32)
            .map(|skipped| Handle(self.next_handle.wrapping_add(skipped)))
            .find(|&handle| self.entry(handle).is_none())?;
        let entry = Entry {
            posting,
            handle,
            rank: self.added,
            headers: None,
            next: None,
        };
        self.slot_mut(handle)?.entry = Some(entry);
        let bucket = self.bucket(posting.tag, posting.mask);
        let chain = self.appended(self.slots.get(bucket)?.bucket, handle);
        self.slots.get_mut(bucket)?.bucket = chain;
        self.count_mask(posting.mask, 1);
        self.next_handle = handle.0.wrapping_add(1);
        self.added = self.added.wrapping_add(1);
        self.len = self.len.saturating_add(1);
        self.release_held();
        Some(handle)
    }

    /// Removes a listed entry. Fails if a message has taken it, or if there never was one.
    pub(crate) fn remove(&mut self, handle: Handle) -> Option<Posting<B>> {
        self.unlist(handle)?;
        self.free(handle).map(|entry| entry.posting)
    }

    /// Notes that the application has handled this many unexpected messages in all.
    pub(crate) fn sync(&mut self, handled: u32) {
        self.handled = handled;
        self.release_held();
    }

    pub(crate) fn wants_sync(&self) -> bool {
        self.handled != self.unexpected
    }

    /// The oldest entry that matches `tag`, unless that is held.
    pub(crate) fn find(&self, tag: u64) -> Option<(Handle, Posting<B>)> {
        let first_under = |mask| {
            let key = (tag & mask, mask);
            self.entries(self.slots.get(self.bucket(key.0, mask))?.bucket)
                .find(|entry| (entry.posting.tag, entry.posting.mask) == key)
        };
        let masks = self.slots.iter().take(self.masks);
        masks
            .filter_map(|slot| first_under(slot.mask.0))
            .min_by_key(|entry| entry.rank)
            .filter(|entry| entry.rank < self.held_from)
            .map(|entry| (entry.handle, entry.posting))
    }

    /// Notes that a message has found no entry.
    pub(crate) fn count_unexpected(&mut self) {
        self.unexpected = self.unexpected.wrapping_add(1);
    }

    /// Uncounts an unexpected message that was aborted, which the application will never count.
    pub(crate) fn retract_unexpected(&mut self) {
        self.unexpected = self.unexpected.wrapping_sub(1);
        self.release_held();
    }

    /// Moves a listed entry to the end of `transfers`, with the headers of its rendezvous.
    pub(crate) fn start_transfer(
        &mut self,
        transfers: &mut Transfers,
        handle: Handle,
        headers: [u8; RENDEZVOUS_HEADER_LEN],
    ) {
        if let Some(entry) = self.unlist(handle) {
            entry.headers = Some(headers);
            transfers.0 = self.appended(transfers.0, handle);
        }
    }

    /// Takes the oldest of `transfers`, and frees its slot.
    pub(crate) fn take_transfer(&mut self, transfers: &mut Transfers) -> Option<Transfer<B>> {
        let (first, last) = transfers.0.take()?;
        let entry = self.free(first)?;
        transfers.0 = entry.next.map(|next| (next, last));
        Some(Transfer {
            wr_id: entry.posting.receive.wr_id,
            buffer: entry.posting.buffer,
            headers: entry.headers?,
        })
    }

    fn release_held(&mut self) {
        if !self.wants_sync() {
            self.held_from = self.added;
        }
    }

    fn index(&self, number: u32) -> usize {
        number as usize & self.slots.len().wrapping_sub(1)
    }

    fn bucket(&self, tag: u64, mask: u64) -> usize {
        let [a, b] = self.secret;
        let hash = tag.wrapping_mul(a).wrapping_add(mask.wrapping_mul(b));
        // Only the highest bits of a product depend on all of its factors' bits.
        self.index(hash.rotate_left(self.slots.len().trailing_zeros()) as u32)
    }

    fn slot_mut(&mut self, handle: Handle) -> Option<&mut TagSlot<B>> {
        let index = self.index(handle.0);
        self.slots.get_mut(index)
    }

    fn entry(&self, handle: Handle) -> Option<&Entry<B>> {
        self.slots.get(self.index(handle.0))?.entry.as_ref()
    }

    fn entry_mut(&mut self, handle: Handle) -> Option<&mut Entry<B>> {
        self.slot_mut(handle)?.entry.as_mut()
    }

    fn entries<'a>(&'a self, chain: Chain) -> impl Iterator<Item = &'a Entry<B>>
    where
        B: 'a,
    {
        let first = chain.and_then(|(first, _)| self.entry(first));
        successors(first, |entry| self.entry(entry.next?))
    }

    fn appended(&mut self, chain: Chain, handle: Handle) -> Chain {
        if let Some(last) = chain.and_then(|(_, last)| self.entry_mut(last)) {
            last.next = Some(handle);
        }
        Some((chain.map_or(handle, |(first, _)| first), handle))
    }

    /// Takes a listed entry out of its bucket.
    fn unlist(&mut self, handle: Handle) -> Option<&mut Entry<B>> {
        let entry = self
            .entry_mut(handle)
            .filter(|entry| entry.handle == handle && entry.headers.is_none())?;
        let (Posting { tag, mask, .. }, next) = (entry.posting, entry.next.take());
        let bucket = self.bucket(tag, mask);
        let chain = self.slots.get(bucket)?.bucket;
        let (first, last) = chain?;
        let rest = if first == handle {
            next.map(|next| (next, last))
        } else {
            let mut entries = self.entries(chain);
            let before = entries.find(|entry| entry.next == Some(handle))?.handle;
            drop(entries);
            self.entry_mut(before)?.next = next;
            Some((first, if last == handle { before } else { last }))
        };
        self.slots.get_mut(bucket)?.bucket = rest;
        self.count_mask(mask, -1);
        self.entry_mut(handle)
    }

    fn free(&mut self, handle: Handle) -> Option<Entry<B>> {
        let entry = self.slot_mut(handle)?.entry.take()?;
        self.len = self.len.saturating_sub(1);
        Some(entry)
    }

    /// Changes the use count of `mask`, and keeps the masks in use in the first `self.masks` slots.
    fn count_mask(&mut self, mask: u64, change: i32) -> Option<()> {
        let mut known = self.slots.iter().take(self.masks);
        let index = known.position(|slot| slot.mask.0 == mask);
        let index = index.unwrap_or(self.masks);
        let slot = self.slots.get_mut(index)?;
        slot.mask = (mask, slot.mask.1.saturating_add_signed(change));
        if slot.mask.1 > 0 {
            self.masks = self.masks.max(index.saturating_add(1));
            return Some(());
        }
        self.masks = self.masks.saturating_sub(1);
        let last = core::mem::take(&mut self.slots.get_mut(self.masks)?.mask);
        self.slots.get_mut(index)?.mask = last;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type List<'a> = TagList<&'a mut [TagSlot<()>]>;

    fn with_list_of_3(test: impl FnOnce(&mut List<'_>)) {
        test(&mut TagList::new(&mut [TagSlot::EMPTY; 8], 3, [1, 1]));
    }

    fn add(list: &mut List<'_>, tag: u64, mask: u64) -> Option<Handle> {
        let receive = Receive {
            wr_id: 0,
            capacity: 0,
            defect: None,
        };
        list.add(Posting {
            tag,
            mask,
            receive,
            buffer: (),
        })
    }

    fn find(list: &List<'_>, tag: u64) -> Option<Handle> {
        list.find(tag).map(|(handle, _)| handle)
    }

    #[test]
    fn the_oldest_match_wins_whatever_its_mask() {
        with_list_of_3(|list| {
            let entries = [(0x10, 0xf0), (0x12, !0), (0x10, 0xf0)];
            let handles = entries.map(|(tag, mask)| add(list, tag, mask).unwrap());
            assert_eq!(find(list, 0x22), None);
            for handle in handles {
                assert_eq!(find(list, 0x12), Some(handle));
                assert!(list.remove(handle).is_some());
            }
            assert_eq!(find(list, 0x12), None);
        });
    }

    #[test]
    fn a_stale_handle_does_not_name_the_next_entry_in_its_slot() {
        with_list_of_3(|list| {
            let stale = add(list, 1, !0).unwrap();
            list.remove(stale).unwrap();
            for _ in 0..20 {
                let handle = add(list, 1, !0).unwrap();
                assert!(list.remove(stale).is_none());
                assert!(list.remove(handle).is_some());
            }
        });
    }

    #[test]
    fn a_new_entry_is_held_until_the_unexpected_counts_agree() {
        with_list_of_3(|list| {
            let earlier = add(list, 1, !0).unwrap();
            list.count_unexpected();
            let later = add(list, 2, !0).unwrap();
            assert_eq!([find(list, 1), find(list, 2)], [Some(earlier), None]);
            list.sync(1);
            assert_eq!(find(list, 2), Some(later));
        });
    }

    #[test]
    fn a_rendezvous_keeps_its_slot_until_it_is_taken() {
        with_list_of_3(|list| {
            let [first, ..] = [1, 2, 3].map(|tag| add(list, tag, !0).unwrap());
            let mut transfers = Transfers::default();
            list.start_transfer(&mut transfers, first, [0; RENDEZVOUS_HEADER_LEN]);
            assert_eq!([find(list, 1), add(list, 4, !0)], [None, None]);
            assert!(list.take_transfer(&mut transfers).is_some() && transfers.is_empty());
            assert!(add(list, 4, !0).is_some());
        });
    }
}
