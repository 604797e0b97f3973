// SPDX-License-Identifier: GPL-2.0

//! The records that wait for `rxectl` to read them.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, SpinLockIrq};

use crate::control::abi::{Head, Lost, Record, Words, MAX_REPLY};
use crate::os::{now, real_time};

const WORD: usize = size_of::<u64>();
const HEAD_WORDS: usize = size_of::<Head>() / WORD;
/// The sizes in words, both powers of two: for a log of all, and for one of only injected faults.
const LARGE: usize = 2 << 20;
const SMALL: usize = 128 << 10;

/// A ring of whole records. The positions run freely.
struct Ring {
    words: KVVec<u64>,
    start: usize,
    end: usize,
    /// Records that were left out, and that no [`Lost`] has reported yet.
    lost: u64,
}

impl Ring {
    fn len(&self) -> usize {
        self.end.wrapping_sub(self.start)
    }

    fn word(&mut self, position: usize) -> Option<&mut u64> {
        let mask = self.words.len().wrapping_sub(1);
        self.words.get_mut(position & mask)
    }

    fn push<R: Record>(&mut self, device: u64, record: &R, data: &[u8]) -> Option<()> {
        let head = Head {
            kind: R::KIND,
            words: (size_of::<R>() / WORD) as u64,
            data_len: data.len() as u64,
            time: real_time(now()),
            device,
        };
        let len = words_in(&head);
        if len > MAX_REPLY / WORD || len > self.words.len().saturating_sub(self.len()) {
            return None;
        }
        let mut put = |value| {
            self.word(self.end).into_iter().for_each(|it| *it = value);
            self.end = self.end.wrapping_add(1);
        };
        head.write(&mut put);
        record.write(&mut put);
        for chunk in data.chunks(WORD) {
            let mut word = [0; WORD];
            word.iter_mut()
                .zip(chunk)
                .for_each(|(to, from)| *to = *from);
            put(u64::from_ne_bytes(word));
        }
        Some(())
    }

    fn report_lost(&mut self) -> Option<()> {
        if self.lost > 0 {
            self.push(0, &Lost { count: self.lost }, &[])?;
            self.lost = 0;
        }
        Some(())
    }

    /// Moves the oldest record to `reply`, if it fits that one's capacity.
    fn pop_into(&mut self, reply: &mut KVVec<u64>) -> Option<()> {
        let (start, len) = (self.start, self.len());
        let mut words = (0..len).map_while(|at| self.word(start.wrapping_add(at)).copied());
        let len = words_in(&Head::read(&mut words)?);
        if reply.len().saturating_add(len) > reply.capacity().min(MAX_REPLY / WORD) {
            return None;
        }
        for _ in 0..len {
            reply.push_within_capacity(*self.word(self.start)?).ok()?;
            self.start = self.start.wrapping_add(1);
        }
        Some(())
    }
}

fn words_in(head: &Head) -> usize {
    let data = (head.data_len as usize).div_ceil(WORD);
    HEAD_WORDS
        .saturating_add(head.words as usize)
        .saturating_add(data)
}

/// It may be written in any context.
#[pin_data]
pub(crate) struct Log {
    #[pin]
    ring: SpinLockIrq<Ring>,
    congested: Atomic<bool>,
}

impl Log {
    pub(super) fn new(is_large: bool) -> Result<Pin<KBox<Self>>> {
        let len = if is_large { LARGE } else { SMALL };
        Self::with_len(len)
    }

    fn with_len(len: usize) -> Result<Pin<KBox<Self>>> {
        let ring = Ring {
            words: KVVec::from_elem(0, len, GFP_KERNEL_ACCOUNT)?,
            start: 0,
            end: 0,
            lost: 0,
        };
        let this = pin_init!(Self {
            ring <- new_spinlock_irq!(ring),
            congested: Atomic::new(false),
        });
        KBox::pin_init(this, GFP_KERNEL)
    }

    pub(crate) fn push(&self, device: u64, record: impl Record, data: &[u8]) {
        let mut ring = self.ring.lock();
        let pushed = ring.report_lost();
        if pushed
            .and_then(|()| ring.push(device, &record, data))
            .is_none()
        {
            ring.lost = ring.lost.saturating_add(1);
        }
        self.note_level(&ring);
    }

    /// Counts a record that could not be made.
    pub(crate) fn note_lost(&self) {
        let mut ring = self.ring.lock();
        ring.lost = ring.lost.saturating_add(1);
    }

    /// Whether the reader has fallen so far behind that the session's QPs should wait for it.
    pub(crate) fn is_congested(&self) -> bool {
        self.congested.load(Relaxed)
    }

    fn note_level(&self, ring: &Ring) {
        let is_high = ring.len() > ring.words.len() / 4;
        self.congested.store(is_high, Relaxed);
    }

    /// Takes the oldest records, as many as fit a reply.
    pub(super) fn read(&self) -> Result<KVVec<u64>> {
        let mut ring = self.ring.lock();
        ring.report_lost();
        let len = ring.len().min(MAX_REPLY / WORD);
        drop(ring);
        let mut reply = KVVec::with_capacity(len, GFP_KERNEL)?;
        while self.ring.lock().pop_into(&mut reply).is_some() {}
        self.note_level(&self.ring.lock());
        Ok(reply)
    }

    /// Frees the memory. Later records are dropped.
    pub(super) fn close(&self) {
        let mut ring = self.ring.lock();
        let words = core::mem::take(&mut ring.words);
        ring.start = ring.end;
        self.note_level(&ring);
        drop(ring);
        drop(words);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::abi::{next_record, Body, Counted};

    fn read(log: &Log) -> Vec<(Body, Vec<u8>)> {
        let words = log.read().unwrap();
        let bytes: Vec<u8> = words.iter().flat_map(|it| it.to_ne_bytes()).collect();
        let mut rest = bytes.as_slice();
        let records = core::iter::from_fn(|| next_record(&mut rest));
        let records = records
            .map(|(_, body, data)| (body, data.to_vec()))
            .collect();
        assert!(rest.is_empty());
        records
    }

    #[test]
    fn records_come_out_whole_across_the_wrap() {
        let log = Log::with_len(32).unwrap();
        for qp in 0..40 {
            let data = vec![qp as u8; qp as usize];
            log.push(0, Counted { qp }, &data);
            assert_eq!(read(&log), [(Body::Counted(Counted { qp }), data)]);
        }
    }

    #[test]
    fn a_full_log_says_how_many_records_it_has_lost() {
        let log = Log::with_len(16).unwrap();
        (0..5).for_each(|qp| log.push(0, Counted { qp }, &[]));
        assert!(log.is_congested());
        assert_eq!(read(&log).len(), 2);
        assert_eq!(read(&log), [(Body::Lost(Lost { count: 3 }), Vec::new())]);
        assert!(!log.is_congested());
    }
}
