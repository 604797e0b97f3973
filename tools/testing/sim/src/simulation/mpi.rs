// SPDX-License-Identifier: GPL-2.0

//! The software half of tag matching, as an MPI library would have it, and the rules that the two
//! halves must keep together.

use std::collections::{HashMap, HashSet};

use crate::host::Tags;
use crate::roce::tags::{Handle, Posting};
use crate::roce::work::Receive;

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub sender: usize,
    pub tag: u64,
}

#[derive(Clone, Copy, Debug)]
struct Posted {
    wr_id: u64,
    tag: u64,
    mask: u64,
    handle: Handle,
}

impl Posted {
    fn takes(&self, message: &Message) -> bool {
        message.tag & self.mask == self.tag
    }
}

/// Messages are numbered in the order of their sending, and receives in that of their posting.
pub struct Library {
    list: Tags,
    pub messages: Vec<Message>,
    delivered: HashSet<usize>,
    posted: Vec<Posted>,
    unexpected: Vec<usize>,
    handled: u32,
    /// Each handle that was given out, and whether it has been freed.
    handles: HashMap<u32, bool>,
    /// Receives that could not be deleted, so that their match must be on its way.
    consumed: HashSet<u64>,
}

impl Library {
    pub fn new(list: Tags) -> Self {
        Self {
            list,
            messages: Vec::new(),
            delivered: HashSet::new(),
            posted: Vec::new(),
            unexpected: Vec::new(),
            handled: 0,
            handles: HashMap::new(),
            consumed: HashSet::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.delivered.len() == self.messages.len()
    }

    /// Whether `test` holds for each message that has not been delivered.
    pub fn only_awaits(&self, test: impl Fn(usize) -> bool) -> bool {
        (0..self.messages.len()).all(|number| self.delivered.contains(&number) || test(number))
    }

    /// Takes a waiting message, or lists the receive, or does nothing if the list is full.
    pub fn post(&mut self, posting: Posting<u64>, with_count: bool) {
        let Posting { tag, mask, .. } = posting;
        let (wr_id, handle) = (posting.receive.wr_id, Handle::default());
        let mut receive = Posted {
            wr_id,
            tag,
            mask,
            handle,
        };
        let fits = |&number: &usize| receive.takes(&self.messages[number]);
        if let Some(place) = self.unexpected.iter().position(fits) {
            let number = self.unexpected.remove(place);
            return self.deliver(number, &receive);
        }
        let Some(handle) = self.list.borrow_mut().add(posting) else {
            return;
        };
        assert_eq!(
            self.handles.insert(handle.0, false),
            None,
            "{handle:?} recurs"
        );
        receive.handle = handle;
        self.posted.push(receive);
        if with_count {
            self.sync();
        }
    }

    pub fn sync(&self) {
        self.list.borrow_mut().sync(self.handled);
    }

    /// Tries to cancel one of the posted receives. Returns whether a message has beaten it to it.
    pub fn cancel(&mut self, choice: usize) -> bool {
        let Some(place) = choice.checked_rem(self.posted.len()) else {
            return false;
        };
        let Posted { wr_id, handle, .. } = self.posted[place];
        let removed = self.list.borrow_mut().remove(handle);
        match removed {
            Some(posting) => {
                assert_eq!(posting.receive.wr_id, wr_id);
                assert!(!self.consumed.contains(&wr_id));
                self.posted.remove(place);
                self.free(handle);
            }
            None => _ = self.consumed.insert(wr_id),
        }
        removed.is_none()
    }

    pub fn delete_stale(&self, handle: u32) {
        if self.handles.get(&handle) != Some(&false) {
            assert!(self.list.borrow_mut().remove(Handle(handle)).is_none());
        }
    }

    /// The device has matched message `number` to receive `wr_id`.
    pub fn matched(&mut self, number: usize, wr_id: u64) {
        let place = self
            .posted
            .iter()
            .position(|receive| receive.wr_id == wr_id);
        let receive = self.posted.remove(place.expect("not a posted receive"));
        self.consumed.remove(&wr_id);
        self.free(receive.handle);
        self.deliver(number, &receive);
    }

    /// Returns whether a receive had been listed too late for the message.
    pub fn arrived_unexpected(&mut self, number: usize) -> bool {
        self.handled += 1;
        let message = self.messages[number];
        let Some(place) = self
            .posted
            .iter()
            .position(|receive| receive.takes(&message))
        else {
            self.unexpected.push(number);
            return false;
        };
        let receive = self.posted.remove(place);
        let removed = self.list.borrow_mut().remove(receive.handle);
        assert!(removed.is_some(), "a later message has taken {receive:?}");
        self.free(receive.handle);
        self.deliver(number, &receive);
        true
    }

    fn free(&mut self, handle: Handle) {
        assert_eq!(
            self.handles.insert(handle.0, true),
            Some(false),
            "{handle:?}"
        );
    }

    /// Checks MPI's rules: neither messages of one sender nor receives overtake each other.
    fn deliver(&mut self, number: usize, receive: &Posted) {
        let message = self.messages[number];
        assert!(receive.takes(&message), "{receive:?} took {message:?}");
        assert!(self.delivered.insert(number), "message {number} came twice");
        for (earlier, other) in self.messages[..number].iter().enumerate() {
            let waits = other.sender == message.sender && !self.delivered.contains(&earlier);
            assert!(
                !(waits && receive.takes(other)),
                "{number} overtook {earlier}"
            );
        }
        for other in self
            .posted
            .iter()
            .filter(|other| other.wr_id < receive.wr_id)
        {
            assert!(!other.takes(&message), "{receive:?} overtook {other:?}");
        }
    }

    /// With nothing under way, cancels the rest, and checks that all of the list's room is back.
    pub fn check_end(&mut self, capacity: u16) {
        assert!(self.is_done() && self.consumed.is_empty());
        while !self.posted.is_empty() {
            assert!(!self.cancel(0), "a match was never reported");
        }
        assert!(self.handles.values().all(|&freed| freed));
        self.sync();
        let mut list = self.list.borrow_mut();
        assert!(!list.wants_sync());
        let receive = Receive {
            wr_id: 0,
            capacity: 0,
            defect: None,
        };
        let posting = Posting {
            tag: 0,
            mask: 0,
            receive,
            buffer: 0,
        };
        let room = std::iter::from_fn(|| list.add(posting)).count();
        assert_eq!(room, capacity.into());
    }
}
