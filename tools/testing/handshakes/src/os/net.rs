// SPDX-License-Identifier: GPL-2.0

//! A model of `os::net`'s backlog: a count that is read without the lock, and a list under it.
//! Sockets always have room.

use std::collections::VecDeque;
use std::ops::Range;

use kernel::prelude::*;
use kernel::processor::cpu_relax;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Lock;

use super::tasklet::Tasklet;

/// A batch has nothing but a length.
pub(crate) struct Datagrams(pub(crate) usize);

impl Datagrams {
    pub(crate) fn range(&self) -> Range<usize> {
        0..self.0
    }

    pub(crate) fn skip_to(&mut self, _: usize) {}
}

#[derive(Clone)]
pub(crate) struct Totals;

pub(crate) struct DatagramQueue {
    len: Atomic<usize>,
    list: Lock<VecDeque<Datagrams>>,
}

impl DatagramQueue {
    pub(crate) fn new(_: Totals) -> Self {
        Self {
            len: Atomic::new(0),
            list: Lock::new(VecDeque::new()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    pub(crate) fn memory(&self) -> usize {
        0
    }

    pub(crate) fn total_from_this_cpu(&self) -> usize {
        0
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
            // The worker will run again and again until the push has ended.
            None => cpu_relax(),
        }
        batch
    }

    pub(crate) fn clear(&self) {
        while self.pop().is_some() {}
    }
}

pub(crate) enum Creator {
    Process,
}

pub(crate) struct SendSocket;

impl SendSocket {
    pub(crate) fn new(_: &(), _: Creator, _: u32) -> Result<Self> {
        Ok(Self)
    }
}

#[pin_data]
pub(crate) struct WatchedSocket<T> {
    #[pin]
    pub(crate) on_room: Tasklet<T>,
}

impl<T> WatchedSocket<T> {
    pub(crate) fn new(_: SendSocket, on_room: fn(&T)) -> impl PinInit<Self> {
        pin_init!(Self { on_room <- Tasklet::new(on_room) })
    }

    pub(crate) fn queued(&self) -> u32 {
        0
    }

    pub(crate) fn is_awaited(&self) -> bool {
        false
    }

    pub(crate) fn wait_for_room(&self, _: u32) {
        self.on_room.schedule();
    }
}
