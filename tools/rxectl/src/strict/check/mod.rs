// SPDX-License-Identifier: GPL-2.0

//! Finds misuses. It does no I/O, and takes the time as an argument.
//!
//! `records` keeps the `model` up to date, and asks the other files at each step. A rule speaks only
//! of what has happened, or was possible at that moment.

mod buffers;
mod datagrams;
mod keys;
mod model;
mod notes;
mod ordering;
mod peers;
mod queues;
mod records;
#[cfg(test)]
mod scene;

use std::collections::{BTreeMap, VecDeque};

use self::model::Model;
use self::notes::Posts;
use super::note::Note;
use super::rules::Rule;
use crate::control::abi::{Body, Head};

/// Who did it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    pub(super) pid: u64,
    pub(super) device: u64,
    /// 0 if it is about another object.
    pub(super) qp: u64,
    pub(super) wr_id: Option<u64>,
    pub(super) stack: Option<u64>,
}

impl Site {
    fn breaks(self, rule: Rule, what: String) -> Finding {
        Finding {
            rule,
            site: self,
            what,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub(super) rule: Rule,
    pub(super) site: Site,
    pub(super) what: String,
}

#[derive(Default)]
pub(super) struct Checker {
    /// For the caller to take.
    pub(super) findings: Vec<Finding>,
    /// For each process, a send whose QP it has destroyed. A program that gives up may do that.
    pub(super) abandoned: BTreeMap<u64, Site>,
    model: Model,
    /// The process of each QP. Unlike the model, this stays true when records are lost.
    owners: BTreeMap<model::Id, u64>,
    names: BTreeMap<u64, String>,
    posts: Posts,
    /// Notes that are ahead of the records, in order of time.
    pending: VecDeque<Note>,
}

impl Checker {
    /// `notes` were read after `records`. Without records, the log was empty.
    pub(super) fn take(&mut self, records: &[(Head, Body, &[u8])], notes: Vec<Note>, now: u64) {
        if records.is_empty() {
            self.take_notes_until(u64::MAX);
        }
        self.add_notes(notes);
        for (head, body, data) in records {
            self.take_notes_until(head.time);
            self.record(head.device, *body, data);
        }
        if self.pending.is_empty() {
            self.findings.extend(self.posts.overdue(now));
        }
    }

    /// The command has ended, and all records have been taken.
    pub(super) fn finish(&mut self, notes: Vec<Note>) {
        self.add_notes(notes);
        self.take(&[], Vec::new(), u64::MAX);
    }

    fn add_notes(&mut self, notes: Vec<Note>) {
        for note in notes {
            let place = self.pending.partition_point(|it| it.time <= note.time);
            self.pending.insert(place, note);
        }
    }

    fn take_notes_until(&mut self, time: u64) {
        while self.pending.front().is_some_and(|note| note.time <= time) {
            let note = self.pending.pop_front().unwrap_or_default();
            self.note(note);
        }
    }

    pub(super) fn has_lost(&self) -> bool {
        self.model.is_partial
    }

    pub(super) fn process_name(&self, pid: u64) -> &str {
        self.names.get(&pid).map_or("unknown", String::as_str)
    }

    /// As the provider has described them.
    pub(super) fn frames(&self, stack: u64) -> Option<&str> {
        self.posts.frames.get(&stack).map(String::as_str)
    }
}
