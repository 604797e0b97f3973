// SPDX-License-Identifier: GPL-2.0

//! What a process can do to a ring that it has mapped.

use kernel::sync::Arc;

use crate::input::Input;
use crate::os::rdma::{Rings, Udata};
use crate::os::shared::SharedMemory;
use crate::os::span::SpanMut;
use crate::queue::abi::ring::{CONSUMER, INDEX_MASK, LOG2_SLOT_SIZE, POLLING, PRODUCER, SLOTS};

pub(super) fn udata<'a>(request: &'a [u8], rings: &Rings) -> Udata<'a> {
    Udata {
        request,
        response_len: 64,
        rings: rings.clone(),
    }
}

pub(super) struct MappedRing {
    memory: Arc<SharedMemory>,
    slot_size: usize,
    pub(super) mask: u32,
    pub(super) direct: bool,
}

impl MappedRing {
    /// The ring of the command that has just succeeded.
    pub(super) fn latest(rings: &Rings, direct: bool) -> Self {
        let memory = rings.take().pop().expect("no ring was offered or exported");
        let word = |offset| memory.span().load_acquire(offset).unwrap();
        let (slot_size, mask) = (1 << word(LOG2_SLOT_SIZE), word(INDEX_MASK));
        assert!(SLOTS + slot_size * (mask as usize + 1) <= memory.span().len());
        assert_eq!(word(POLLING), 0);
        Self {
            memory,
            slot_size,
            mask,
            direct,
        }
    }

    fn index(&self, offset: usize) -> u32 {
        self.memory.span().load_acquire(offset).unwrap()
    }

    fn advance(&self, offset: usize) {
        let bits = if self.direct { !0 } else { self.mask };
        self.memory
            .span()
            .store(offset, self.index(offset).wrapping_add(1) & bits);
    }

    fn slot(&self, offset: usize) -> SpanMut<'_> {
        let start = SLOTS + (self.index(offset) & self.mask) as usize * self.slot_size;
        self.memory.span().skip(start).take(self.slot_size)
    }

    pub(super) fn len(&self) -> u32 {
        self.index(PRODUCER).wrapping_sub(self.index(CONSUMER)) & self.mask
    }

    /// Adds an entry that is zero but for what `fill` writes, even if the ring is full.
    pub(super) fn produce(&self, fill: impl FnOnce(SpanMut<'_>)) {
        let slot = self.slot(PRODUCER);
        slot.copy_from([0; 1024].as_slice().into());
        fill(slot);
        self.advance(PRODUCER);
    }

    /// Takes an entry, and returns its first word, which is its id.
    pub(super) fn consume(&self) -> Option<u64> {
        let wr_id = self
            .slot(CONSUMER)
            .read_only()
            .load(0)
            .filter(|_| self.len() > 0)?;
        self.advance(CONSUMER);
        Some(wr_id)
    }

    /// Overwrites a word, most likely one of the header.
    pub(super) fn spoil(&self, input: &mut Input<'_>) {
        let anywhere = input.word() as usize & !3;
        let offset = input.pick(&[PRODUCER, CONSUMER, INDEX_MASK, LOG2_SLOT_SIZE, anywhere]);
        let value = match self.memory.span().load_acquire(offset) {
            Some(old) if input.flag() => old.wrapping_add(input.word()),
            _ => input.word(),
        };
        self.memory.span().store(offset, value);
    }
}

/// Overwrites some words of `memory`.
pub(super) fn scribble(memory: SpanMut<'_>, input: &mut Input<'_>) {
    for _ in 0..input.mostly_below(1) % 16 {
        let offset = usize::from(input.byte()) * 4 % memory.len();
        memory.store(offset, input.word());
    }
}
