// SPDX-License-Identifier: GPL-2.0

//! Buffers that are changed, unmapped or overwritten while the device or the program needs them.

use super::model::{
    kind, state, status, Id, Model, Placed, Qp, Receive, Request, Sge, Span, GRH_LEN,
};
use super::{Finding, Rule, Site};
use crate::control::abi::{Opcode, ReceiveDone};

pub(super) fn changed(qp: &Qp, wr_id: u64) -> Option<Finding> {
    let named = || qp.life.requests.iter().filter(|it| it.wr.wr_id == wr_id);
    // The change is a READ's doing. If a fence is missing, that has been reported.
    if named().any(|request| request.is_fed) {
        return None;
    }
    let request = named().find(|it| !it.fetches() && !it.sges.is_empty())?;
    let (name, len, start) = (
        request.name(),
        request.wr.len,
        request.spans.first()?.range.start,
    );
    let what = format!(
        "The {len} bytes of this {name}, from {start:#x}, changed between the post and the moment \
         that the device read them. Wait for a completion, or send them inline."
    );
    Some(request.site.breaks(Rule::BufferChanged, what))
}

pub(super) fn unmapped(model: &Model, gone: Span) -> Option<Finding> {
    let working = model.qps.values().filter(|qp| qp.attr.state != state::ERR);
    working
        .flat_map(|qp| &qp.life.requests)
        .find_map(|request| {
            let (span, name) = (
                Span::overlap(&request.spans, std::slice::from_ref(&gone))?,
                request.name(),
            );
            let what =
                format!("The process unmapped {span} before this {name} of them had completed.");
            Some(request.site.breaks(Rule::UnmappedInUse, what))
        })
}

/// `owner` is the QP on whose device the keys are.
fn stale(model: &Model, owner: &Qp, sges: &[Sge], site: Site) -> Option<Finding> {
    sges.iter().find_map(|&sge| {
        let region = model
            .regions
            .get(&owner.id.sibling(sge.key))
            .filter(|it| !it.deregistered)?;
        let span = Span::overlap(&[region.span(sge)], &region.unmapped)?;
        let what = format!(
            "It uses {span} through the key {:#x}, but process {} has unmapped them since it \
             registered that region.",
            sge.key, span.pid
        );
        Some(site.breaks(Rule::StaleRegistration, what))
    })
}

pub(super) fn stale_request(model: &Model, qp: &Qp, request: &Request) -> Option<Finding> {
    stale(model, qp, &request.sges, request.site).or_else(|| {
        let is_remote = request.fetches() || request.opcode == Opcode::Write;
        let peer = model.peer(qp).filter(|_| is_remote)?;
        stale(model, peer, &[request.remote()], request.site)
    })
}

/// The parts of `sges` that hold the bytes from `start` to `end` of a message.
fn parts(sges: &[Sge], start: u64, end: u64) -> Vec<Sge> {
    let mut offset = 0;
    let part = |sge: &Sge| {
        let (from, to) = (start.max(offset), end.min(offset + sge.len));
        let address = sge.address.wrapping_add(from - offset);
        offset += sge.len;
        (from < to).then(|| Sge {
            address,
            len: to - from,
            key: sge.key,
        })
    };
    sges.iter().filter_map(part).collect()
}

/// Notes where a message has gone.
pub(super) fn placed(
    model: &mut Model,
    id: Id,
    receive: &Receive,
    done: ReceiveDone,
) -> Option<Finding> {
    let qp = model.qps.get(&id)?;
    if done.status != status::SUCCESS || done.written == 0 || done.entry == 0 {
        return None;
    }
    // Programs that have no use for the GRH give all receives one buffer for it.
    let start = if qp.info.kind == kind::UD { GRH_LEN } else { 0 };
    let sges = parts(&receive.sges, start, done.len);
    if let Some(finding) = stale(model, qp, &sges, receive.site) {
        return Some(finding);
    }
    let spans = model.spans(qp, &sges);
    let cq = model.cqs.get_mut(&id.sibling(done.cq))?;
    let finding = cq.placed.iter().rev().find_map(|earlier| {
        let span = Span::overlap(&spans, &earlier.spans)?;
        let what = format!(
            "Its message went over {span} of the one for wr_id {:#x}, whose completion had not \
             been polled.",
            earlier.wr_id
        );
        Some(receive.site.breaks(Rule::OverlappingReceives, what))
    });
    if done.entry > cq.polled {
        cq.placed.push_back(Placed {
            entry: done.entry,
            wr_id: done.wr_id,
            spans,
        });
    }
    finding
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;
    use crate::control::abi::{BufferChanged, Unmapped};

    fn unmap(key: u64, address: u64) -> Body {
        Body::Unmapped(Unmapped {
            key,
            address,
            len: 4096,
        })
    }

    #[test]
    fn a_fenced_read_may_change_a_buffer() {
        let changed = |wr_id| Body::BufferChanged(BufferChanged { qp: A, wr_id });
        let mut scene = Scene::connected();
        scene
            .post(read(1, 0, 64), 0)
            .post(fenced(write(2, 64, 64)), 0);
        scene.log(changed(2)).expect(&[]);
        scene
            .post(write(3, 64, 64), 64)
            .log(changed(3))
            .expect(&[Rule::BufferChanged]);
    }

    #[test]
    fn only_the_unmapped_part_of_a_region_is_lost() {
        let mut scene = Scene::connected();
        scene
            .post(write(1, 0, 64), 0)
            .log(unmap(LKEY, LOCAL + 4096))
            .expect(&[]);
        scene.post(write(2, 0, 64), 4032).expect(&[]);
        scene
            .post(write(3, 0, 64), 4033)
            .expect(&[Rule::StaleRegistration]);
        scene.log(unmap(LKEY, LOCAL)).expect(&[Rule::UnmappedInUse]);
        scene.log(unmap(RKEY, REMOTE)).post(write(4, 0, 8), 8192);
        scene.expect(&[Rule::StaleRegistration]);
    }

    #[test]
    fn receives_overlap_by_what_is_written_and_not_polled() {
        let mut scene = Scene::connected();
        scene
            .take(1, 0, 0)
            .received(1, 32)
            .take(2, 32, 0)
            .received(2, 32)
            .expect(&[]);
        scene
            .polled(B_CQ, 1)
            .take(3, 0, 0)
            .received(3, 32)
            .expect(&[]);
        scene
            .take(4, 63, 0)
            .received(4, 1)
            .expect(&[Rule::OverlappingReceives]);
    }

    #[test]
    fn datagrams_may_share_a_buffer_for_the_grh() {
        let mut scene = Scene::of(kind::UD);
        scene
            .take(1, 0, 0)
            .received(1, 48)
            .take(2, 8, 0)
            .received(2, 48)
            .expect(&[]);
    }
}
