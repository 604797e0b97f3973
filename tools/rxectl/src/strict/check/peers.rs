// SPDX-License-Identifier: GPL-2.0

//! The two ends of a connection that do not agree, where both are the command's.

use super::model::{kind, state, status, Id, Model, Qp, Request};
use super::{Finding, Rule, Site};

const PSN_MASK: u64 = 0xff_ffff;

fn name(peer: &Qp) -> String {
    format!("QP {} of process {}", peer.id.number, peer.info.pid)
}

/// Compares a QP with its destination once it sends. Before that, either may still be reconnected.
pub(super) fn compare(model: &mut Model, id: Id, site: Site) -> Option<Finding> {
    let qp = model.qps.get(&id).filter(|qp| !qp.life.compared)?;
    let peer = model.destination(qp)?;
    if qp.attr.state == state::ERR || peer.attr.state == state::ERR {
        return None;
    }
    let (found, peer) = (mismatch(model, qp, peer), peer.id);
    model.qps.get_mut(&id)?.life.compared = true;
    model.qps.get_mut(&peer)?.life.has_received = true;
    found.map(|(rule, what)| site.breaks(rule, what))
}

fn mismatch(model: &Model, qp: &Qp, peer: &Qp) -> Option<(Rule, String)> {
    let (ours, theirs, name) = (qp.attr, peer.attr, name(peer));
    // UC gets no ACKs, and takes any PSN at the start of a message.
    let is_reliable = match (qp.info.kind, peer.info.kind) {
        (kind::RC, kind::RC) | (kind::XRC_SEND, kind::XRC_RECV) => true,
        (kind::UC, kind::UC) => false,
        _ => {
            return Some((
                Rule::WrongPeer,
                format!("It sends to {name}, which is of another type."),
            ))
        }
    };
    let (sent, expected) = (ours.sq_psn & PSN_MASK, theirs.rq_psn & PSN_MASK);
    if is_reliable && theirs.dest_qp != qp.id.number {
        let what = format!(
            "It sends to {name}, whose dest_qp_num is {}.",
            theirs.dest_qp
        );
        Some((Rule::WrongPeer, what))
    } else if peer.life.gids?[1] != qp.life.gids?[0] {
        let what =
            format!("It sends to {name}, whose dgid is not the GID at this QP's sgid_index.");
        Some((Rule::WrongPeer, what))
    } else if ours.mtu != theirs.mtu {
        let what = format!(
            "Its path_mtu is {}, and that of {name} is {}.",
            ours.mtu, theirs.mtu
        );
        Some((Rule::MtuMismatch, what))
    } else if is_reliable && sent != expected && !peer.life.has_received && !model.is_partial {
        let what = format!("Its sq_psn is {sent:#x}, and the rq_psn of {name} is {expected:#x}.");
        Some((Rule::PsnMismatch, what))
    } else {
        None
    }
}

/// Unequal limits are harmless until a program really has more in flight than the lower one.
pub(super) fn read_depth(model: &Model, qp: &Qp, request: &Request) -> Option<Finding> {
    if !request.fetches() || qp.info.kind == kind::UC || qp.info.kind == kind::UD {
        return None;
    }
    let ours = qp.attr.max_rd_atomic;
    if ours == 0 {
        let what = format!(
            "This {} is posted to a QP whose max_rd_atomic is 0.",
            request.name()
        );
        return Some(request.site.breaks(Rule::ReadDepth, what));
    }
    let peer = model
        .peer(qp)
        .filter(|peer| peer.attr.max_dest_rd_atomic < ours)?;
    let (theirs, mut in_flight) = (peer.attr.max_dest_rd_atomic, 0);
    for it in std::iter::once(request).chain(qp.life.requests.iter().rev()) {
        in_flight += u64::from(it.fetches());
        if in_flight > theirs {
            let what = format!(
                "Its max_rd_atomic of {ours} lets {in_flight} READs or atomics be in flight now, but \
                 the max_dest_rd_atomic of {} is {theirs}.",
                name(peer)
            );
            return Some(request.site.breaks(Rule::ReadDepth, what));
        }
        if it.wr.fenced != 0 {
            break;
        }
    }
    None
}

/// Explains a request that has run out of retries. To rely on retries that succeed is no misuse.
pub(super) fn failure(model: &Model, qp: &Qp, request: &Request, status: u64) -> Option<Finding> {
    let (rule, what) = match status {
        status::RNR_RETRY_EXC => {
            let retries = qp.attr.rnr_retry;
            let what = format!(
                "It failed because the peer had no receive posted, and rnr_retry is {retries}."
            );
            (Rule::NoReceive, what)
        }
        status::RETRY_EXC => {
            let late = |peer: &&Qp| peer.life.dropped_early && !peer.was_ready;
            let peer = model.numbered(qp.attr.dest_qp).find(late)?;
            let what = format!(
                "It ran out of retries while {} was not yet in RTR.",
                name(peer)
            );
            (Rule::PeerNotReady, what)
        }
        _ => return None,
    };
    Some(request.site.breaks(rule, what))
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;
    use crate::control::abi::Fired;

    #[test]
    fn ends_are_compared_once_one_sends() {
        let mut scene = Scene::connected();
        scene.modify(B, |attr| attr.mtu = 512).expect(&[]);
        scene
            .post(write(1, 0, 8), 0)
            .post(write(2, 0, 8), 0)
            .expect(&[Rule::MtuMismatch]);
    }

    #[test]
    fn a_peer_may_be_connected_after_the_post() {
        let mut scene = Scene::connected();
        scene
            .modify(B, |attr| attr.state = 0)
            .post(write(1, 0, 8), 0)
            .expect(&[]);
        scene
            .modify(B, |attr| attr.rq_psn = 5)
            .done(1, 0)
            .expect(&[Rule::PsnMismatch]);
    }

    #[test]
    fn a_sender_may_resume_at_a_later_psn() {
        let mut scene = Scene::connected();
        scene
            .post(write(1, 0, 8), 0)
            .done(1, 0)
            .modify(A, |attr| attr.state = 0);
        scene
            .modify(A, |attr| attr.sq_psn = 1)
            .post(write(2, 0, 8), 0)
            .expect(&[]);
    }

    #[test]
    fn uc_needs_neither_the_psn_nor_a_way_back() {
        let differ = |attr: &mut QpModified| (attr.rq_psn, attr.dest_qp) = (5, 99);
        Scene::of(kind::UC)
            .modify(B, differ)
            .post(write(1, 0, 8), 0)
            .expect(&[]);
        Scene::connected()
            .modify(B, differ)
            .post(write(1, 0, 8), 0)
            .expect(&[Rule::WrongPeer]);
    }

    #[test]
    fn read_depth_counts_what_can_be_in_flight() {
        let mut scene = Scene::connected();
        scene.modify(B, |attr| attr.max_dest_rd_atomic = 1);
        scene
            .post(read(1, 0, 8), 0)
            .post(fenced(read(2, 8, 8)), 8)
            .expect(&[]);
        scene.post(read(3, 16, 8), 16).expect(&[Rule::ReadDepth]);
    }

    #[test]
    fn an_injected_failure_is_no_misuse() {
        let mut scene = Scene::connected();
        scene
            .post(write(1, 0, 8), 0)
            .done(1, status::RNR_RETRY_EXC)
            .expect(&[Rule::NoReceive]);
        scene.log(Body::Fired(Fired {
            qp: B,
            ..Fired::default()
        }));
        scene
            .post(write(2, 0, 8), 0)
            .done(2, status::RNR_RETRY_EXC)
            .expect(&[]);
    }
}
