// SPDX-License-Identifier: GPL-2.0

//! A model of `os::net`'s backlog: a count that is read without the lock, and a list under it.

use std::collections::VecDeque;
use std::ops::Range;

use kernel::processor::cpu_relax;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, Lock};

/// A batch has nothing but a length.
pub(crate) struct Datagrams(pub(crate) usize);

impl Datagrams {
    pub(crate) fn range(&self) -> Range<usize> {
        0..self.0
    }

    pub(crate) fn skip_to(&mut self, _: usize) {}
}

pub(crate) struct DatagramQueue {
    len: Atomic<usize>,
    list: Lock<VecDeque<Datagrams>>,
}

impl DatagramQueue {
    pub(crate) fn new(_: Arc<Atomic<usize>>) -> Self {
        Self {
            len: Atomic::new(0),
            list: Lock::new(VecDeque::new()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    pub(crate) fn push(&self, batch: Datagrams, _: usize) -> Result<(), Datagrams> {
        self.len.fetch_add(1, Relaxed);
        self.list.lock().push_back(batch);
        Ok(())
    }

    pub(crate) fn pop(&self) -> Option<Datagrams> {
        if self.is_empty() {
            return None;
        }
        let batch = self.list.lock().pop_front();
        match batch {
            Some(_) => _ = self.len.fetch_sub(1, Relaxed),
            // The pipeline will run again and again until the push has ended.
            None => cpu_relax(),
        }
        batch
    }

    pub(crate) fn clear(&self) {
        while self.pop().is_some() {}
    }
}
