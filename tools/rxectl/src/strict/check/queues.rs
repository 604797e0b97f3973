// SPDX-License-Identifier: GPL-2.0

//! Send queues, receive queues and CQs that are given more than they were made for.

use super::model::{Id, Model};
use super::{Finding, Rule, Site};

/// `taken` slots are in use, and no signaled request follows the last `unsignaled`.
pub(super) fn send_overflow(site: Site, taken: u64, unsignaled: u64) -> Finding {
    if taken > 0 && unsignaled >= taken {
        let what = format!(
            "The send queue is full with {taken} requests, and none is signaled. Set \
             IBV_SEND_SIGNALED on some, and poll their completions."
        );
        return site.breaks(Rule::NeverSignaled, what);
    }
    let what = format!(
        "The post does not fit into the send queue, where {taken} requests are not yet covered by \
         a completion that has been polled."
    );
    site.breaks(Rule::SendQueueOverflow, what)
}

pub(super) fn receive_overflow(site: Site, posted: u64, max_wr: u64) -> Option<Finding> {
    (posted > max_wr).then(|| {
        let what =
            format!("{posted} receives were posted at once to a queue that was made for {max_wr}.");
        site.breaks(Rule::ReceiveQueueOverflow, what)
    })
}

/// Counts the work that is really outstanding, since few programs ever fill all their queues.
pub(super) fn cq_demand(model: &Model, cq: Id, site: Site) -> Option<Finding> {
    let cq = model.cqs.get(&cq)?;
    let (demand, entries) = ((cq.done + cq.owed).saturating_sub(cq.polled), cq.entries);
    (demand > entries).then(|| {
        let what = format!(
            "Its CQ was made for {entries} entries, but unpolled completions, signaled sends and \
             posted receives now come to {demand}."
        );
        site.breaks(Rule::CqTooSmall, what)
    })
}

pub(super) fn cq_overflow(model: &Model, id: Id) -> Option<Finding> {
    let cq = model.cqs.get(&id)?;
    let mut users = model.qps.values().filter(|qp| {
        qp.id.device == id.device && [qp.info.send_cq, qp.info.recv_cq].contains(&id.number)
    });
    let only_user = users.next().filter(|_| users.next().is_none());
    let site = Site {
        pid: cq.pid,
        device: id.device,
        qp: only_user.map_or(0, |qp| qp.id.number),
        ..Site::default()
    };
    let what = format!(
        "A completion was lost, because a CQ of {} entries was full.",
        cq.entries
    );
    Some(site.breaks(Rule::CqOverflow, what))
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;

    #[test]
    fn a_cq_is_owed_signaled_sends_until_they_are_polled() {
        let mut scene = Scene::connected();
        for wr_id in 0..CQ_ENTRIES {
            scene.post(write(wr_id, 0, 8), 0).done(wr_id, 0);
        }
        scene
            .post(
                SendPosted {
                    signaled: 0,
                    ..write(100, 0, 8)
                },
                0,
            )
            .expect(&[]);
        scene.polled(A_CQ, 1).post(write(101, 0, 8), 0).expect(&[]);
        scene.post(write(102, 0, 8), 0).expect(&[Rule::CqTooSmall]);
    }

    #[test]
    fn a_completion_may_be_polled_before_it_is_logged() {
        let mut scene = Scene::connected();
        for wr_id in 0..CQ_ENTRIES {
            scene.post(write(wr_id, 0, 8), 0);
        }
        scene
            .polled(A_CQ, 1)
            .post(write(100, 0, 8), 0)
            .done(0, 0)
            .expect(&[]);
    }

    #[test]
    fn posted_receives_count_against_their_queue_and_the_cq() {
        let mut scene = Scene::connected();
        scene.take(1, 0, CQ_ENTRIES - 1).received(1, 8).expect(&[]);
        scene
            .take(2, 8, CQ_ENTRIES - 1)
            .received(2, 8)
            .expect(&[Rule::CqTooSmall]);
        scene
            .take(3, 16, DEPTH)
            .expect(&[Rule::ReceiveQueueOverflow, Rule::CqTooSmall]);
    }
}
