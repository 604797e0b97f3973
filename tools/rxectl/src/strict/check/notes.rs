// SPDX-License-Identifier: GPL-2.0

//! Follows the provider's notes: where posts come from, those that it refuses, and waits for events.

use std::collections::{BTreeMap, VecDeque};

use super::super::note::{Kind, Note};
use super::model::{Id, Sge};
use super::{queues, Checker, Finding, Rule, Site};

/// Nanoseconds for which a destroy verb may wait for another thread to acknowledge events.
const GRACE: u64 = 5_000_000_000;
/// Receives that no message ever takes would add up, so beyond this many all stacks are forgotten.
const MAX_RECEIVES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Posts {
    pub(super) frames: BTreeMap<u64, String>,
    /// The stack of each QP's latest post.
    pub(super) sending: BTreeMap<Id, u64>,
    /// The stacks of posted receives, by the device, the `wr_id` and the first SGE's address and key.
    receiving: BTreeMap<[u64; 4], VecDeque<u64>>,
    /// Since when a verb waits, by its process and object.
    waits: BTreeMap<[u64; 2], (u64, Finding)>,
}

impl Posts {
    pub(super) fn take_receive(
        &mut self,
        device: u64,
        wr_id: u64,
        first: Option<&Sge>,
    ) -> Option<u64> {
        let (address, lkey) = first.map_or((0, 0), |sge| (sge.address, sge.key));
        let key = [device, wr_id, address, lkey];
        let stacks = self.receiving.get_mut(&key)?;
        let stack = stacks.pop_front();
        if stacks.is_empty() {
            self.receiving.remove(&key);
        }
        stack
    }

    /// The waits that have lasted too long.
    pub(super) fn overdue(&mut self, now: u64) -> Vec<Finding> {
        let is_due = |(_, (since, _)): &(_, (u64, _))| now.saturating_sub(*since) > GRACE;
        let due: BTreeMap<_, _>;
        (due, self.waits) = std::mem::take(&mut self.waits)
            .into_iter()
            .partition(is_due);
        due.into_values().map(|(_, finding)| finding).collect()
    }
}

impl Checker {
    pub(super) fn note(&mut self, note: Note) {
        let (posts, [first, second]) = (&mut self.posts, note.values);
        let id = Id {
            number: note.qp,
            device: note.device,
        };
        let site = Site {
            pid: note.pid,
            device: note.device,
            qp: note.qp,
            wr_id: Some(note.wr_id),
            stack: Some(note.stack),
        };
        if note.kind != Kind::Stack && !note.text.is_empty() {
            self.names.insert(note.pid, note.text.clone());
        }
        let mut found = |rule, what| self.findings.push(site.breaks(rule, what));
        let mut wait = |rule, what| {
            let finding = Site {
                wr_id: None,
                ..site
            }
            .breaks(rule, what);
            posts
                .waits
                .insert([note.pid, note.wr_id], (note.time, finding));
        };
        match note.kind {
            Kind::Stack => _ = posts.frames.insert(note.stack, note.text),
            Kind::Sending => _ = posts.sending.insert(id, note.stack),
            Kind::Receiving => {
                if posts.receiving.len() >= MAX_RECEIVES {
                    posts.receiving.clear();
                }
                let key = [note.device, note.wr_id, first, second];
                posts
                    .receiving
                    .entry(key)
                    .or_default()
                    .push_back(note.stack);
            }
            Kind::WrongState => {
                let state = ["RESET", "INIT", "RTR"]
                    .get(first as usize)
                    .unwrap_or(&"another state");
                found(
                    Rule::WrongState,
                    format!("It was posted while the QP was in {state}."),
                )
            }
            Kind::WrongOpcode => found(
                Rule::WrongOpcode,
                format!("A QP of this type does not take the ibv_wr_opcode {first}."),
            ),
            Kind::TooManySges => found(
                Rule::TooManySges,
                format!("It has {first} SGEs, and its queue was made for {second}."),
            ),
            Kind::TooMuchInline => found(
                Rule::InlineTooLong,
                format!("It has {first} bytes inline, and max_inline_data is {second}."),
            ),
            Kind::SendQueueFull => {
                let qp = self.model.qps.get(&id);
                let unsignaled = qp.map_or(0, |qp| qp.life.unsignaled_run);
                // The ring may be larger than the queue, and hold refused requests too.
                let taken = qp.map_or(first, |qp| qp.info.max_send_wr);
                self.findings
                    .push(queues::send_overflow(site, taken, unsignaled));
            }
            Kind::ReceiveQueueFull => self.findings.extend(queues::receive_overflow(
                site,
                first.saturating_add(1),
                first,
            )),
            Kind::AwaitsCqEvents => wait(
                Rule::UnackedCqEvents,
                format!(
                    "The CQ is being destroyed, but ibv_get_cq_event() has returned {first} events \
                     for it and ibv_ack_cq_events() was given {second}."
                ),
            ),
            Kind::AwaitsAsyncEvents => wait(
                Rule::UnackedAsyncEvents,
                format!(
                    "An object is being destroyed, but ibv_get_async_event() has returned {first} \
                     events for it and ibv_ack_async_event() was given {second}."
                ),
            ),
            Kind::Resumed => _ = posts.waits.remove(&[note.pid, note.wr_id]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;
    use super::*;

    fn note(kind: Kind, time: u64, stack: u64) -> Note {
        Note {
            kind,
            time,
            stack,
            device: DEVICE,
            qp: A,
            ..Note::default()
        }
    }

    #[test]
    fn a_request_has_the_stack_of_its_own_post() {
        let mut scene = Scene::connected();
        let notes =
            [(10, 1), (30, 3), (20, 2)].map(|(time, stack)| note(Kind::Sending, time, stack));
        scene.checker.take(&[], notes.into(), 0);
        scene.time = 25;
        scene.post(write(1, 0, 8), SIZE);
        scene.time = 35;
        scene.done(1, status::LOC_PROT);
        assert_eq!(scene.checker.findings[0].site.stack, Some(2));
    }

    #[test]
    fn a_wait_for_events_is_reported_only_if_it_lasts() {
        let mut scene = Scene::connected();
        let (waits, resumed) = (note(Kind::AwaitsCqEvents, 1, 0), note(Kind::Resumed, 2, 0));
        for (notes, now) in [
            (vec![waits.clone()], 1),
            (vec![], GRACE),
            (vec![resumed], 2 * GRACE),
            (vec![], 3 * GRACE),
        ] {
            scene.checker.take(&[], notes, now);
        }
        scene.expect(&[]).checker.finish(vec![waits]);
        scene.expect(&[Rule::UnackedCqEvents]);
    }
}
