// SPDX-License-Identifier: GPL-2.0

//! Messages that UD and UC lose in silence.

use super::model::{kind, Qp, Request, GRH_LEN};
use super::{Finding, Rule};

pub(super) fn too_long(qp: &Qp, request: &Request) -> Option<Finding> {
    let (len, mtu) = (request.wr.len, qp.attr.mtu);
    (qp.info.kind == kind::UD && len > mtu).then(|| {
        let what = format!("It has {len} bytes, and the port's active_mtu is {mtu}.");
        request.site.breaks(Rule::DatagramTooLong, what)
    })
}

/// `counter` is the one of the QP that has gone up.
pub(super) fn dropped(qp: &Qp, counter: &str) -> Option<Finding> {
    let (site, rule, what) = match (qp.info.kind, counter) {
        (kind::UC | kind::UD, "drop_no_receive") => {
            let what = "A message for this QP was dropped, because no receive was posted.";
            (qp.site(), Rule::NoReceive, what.into())
        }
        (kind::UC | kind::UD, "drop_qp_state") if !qp.was_ready => {
            let what = "A message for this QP was dropped, because it was not yet in RTR.";
            (qp.site(), Rule::PeerNotReady, what.into())
        }
        (kind::UD, "drop_bad_qkey") => {
            let qkey = qp.attr.qkey;
            let what =
                format!("A datagram was dropped, because its Q_Key was not this QP's {qkey:#x}.");
            (qp.site(), Rule::WrongQkey, what)
        }
        (kind::UD, "drop_refused") => {
            let receive = qp.life.receive.as_ref()?;
            let len: u64 = receive.sges.iter().map(|sge| sge.len).sum();
            if len >= qp.attr.mtu + GRH_LEN {
                return None;
            }
            let what = format!(
                "A datagram did not fit into this receive of {len} bytes, of which the first \
                 {GRH_LEN} are for the GRH."
            );
            (receive.site, Rule::ReceiveTooShort, what)
        }
        _ => return None,
    };
    Some(site.breaks(rule, what))
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;

    #[test]
    fn a_qp_that_has_been_shut_down_may_drop_messages() {
        let mut scene = Scene::of(kind::UD);
        scene
            .modify(B, |attr| attr.state = 0)
            .count(B, "drop_qp_state")
            .expect(&[]);
        scene
            .create(30, kind::UD, B_CQ)
            .count(30, "drop_qp_state")
            .expect(&[Rule::PeerNotReady]);
    }

    #[test]
    fn a_datagram_may_fill_the_mtu() {
        let mut scene = Scene::of(kind::UD);
        scene.post(write(1, 0, MTU), 0).expect(&[]);
        scene
            .post(write(2, 0, MTU + 1), 0)
            .expect(&[Rule::DatagramTooLong]);
    }
}
