// SPDX-License-Identifier: GPL-2.0

//! What a session means for the verbs on a QP: its profile's limits, and its records.

use kernel::prelude::*;

use super::limits::MAX_WR;
use super::{profile, Link};
use crate::control::abi::{Feature, QpCreated, QpModified, Settings};
use crate::datapath::QpEngine;
use crate::os::rdma::types::{QpCap, QpMask, QpType};
use crate::os::rdma::{QpAttr, QpInit};
use crate::roce::number::{Mtu, Qpn};
use crate::roce::opcode::Transport;
use crate::session::Caller;

fn send_depth(settings: &Settings, cap: &QpCap) -> u64 {
    profile::send_depth(settings, cap.max_send_sge.into(), cap.max_inline_data)
}

fn receive_depth(settings: &Settings, cap: &QpCap) -> u64 {
    profile::depth(settings, cap.max_recv_sge.into(), 0)
}

pub(super) fn check_new(caller: &Caller, init: &QpInit<'_, Link>) -> Result {
    match init.kind {
        QpType::UC => caller.require(Feature::Uc)?,
        QpType::XRC_INI | QpType::XRC_TGT => caller.require(Feature::Xrc)?,
        _ => {}
    }
    let cap = &*init.cap;
    if init.kind != QpType::XRC_TGT {
        caller.check(cap.max_send_wr, |it| send_depth(it, cap))?;
        caller.check(cap.max_send_sge, |it| it.max_send_sge)?;
        caller.check(cap.max_inline_data, |it| it.max_inline_data)?;
    }
    if init.srq.is_none() && !matches!(init.kind, QpType::XRC_INI | QpType::XRC_TGT) {
        caller.check(cap.max_recv_wr, |it| receive_depth(it, cap))?;
        caller.check(cap.max_recv_sge, |it| it.max_recv_sge)?;
    }
    Ok(())
}

/// In strict mode, gives the rings a spare slot. A provider refuses a post to a full ring itself,
/// and the driver would never see the overflow.
pub(super) fn add_spare_slots(caller: &Caller, cap: &mut QpCap) {
    for size in [&mut cap.max_send_wr, &mut cap.max_recv_wr] {
        if caller.is_strict() && *size < MAX_WR {
            *size = size.saturating_add(1);
        }
    }
}

/// Lowers the sizes in `cap`, which the rings have, to those that the process is to know of.
pub(super) fn grant(caller: &Caller, asked: QpCap, cap: &mut QpCap) {
    macro_rules! grant {
        ($field:ident, $limit:expr) => {
            cap.$field = caller.grant(asked.$field.min(cap.$field), cap.$field, $limit)
        };
    }
    grant!(max_send_wr, |it| send_depth(it, &asked));
    grant!(max_recv_wr, |it| receive_depth(it, &asked));
    grant!(max_send_sge, |it| it.max_send_sge);
    grant!(max_recv_sge, |it| it.max_recv_sge);
    grant!(max_inline_data, |it| it.max_inline_data);
}

pub(super) fn log_new(caller: &Caller, init: &QpInit<'_, Link>, number: Qpn) {
    let tagged_cq = init.srq.and_then(|srq| Some(&*srq.queue.tags.as_ref()?.cq));
    let recv_cq = tagged_cq.or(init.recv_cq.map(|cq| &*cq.queue));
    let created = |pid| QpCreated {
        qp: number.get().into(),
        pid,
        kind: init.kind.0.into(),
        pd: init.pd.map_or(0, |pd| pd.domain.0),
        send_cq: init.send_cq.map_or(0, |cq| cq.queue.serial),
        recv_cq: recv_cq.map_or(0, |cq| cq.serial),
        srq: init.srq.map_or(0, |srq| srq.queue.serial),
        max_send_wr: init.cap.max_send_wr.into(),
        max_recv_wr: init.cap.max_recv_wr.into(),
    };
    caller.log(created, &[]);
}

pub(super) fn check_changes(caller: &Caller, changes: &QpAttr) -> Result {
    caller.check(changes.max_rd_atomic, |it| it.max_qp_init_rd_atom)?;
    caller.check(changes.max_dest_rd_atomic, |it| it.max_qp_rd_atom)
}

pub(super) fn log_changes(caller: &Caller, qp: &QpEngine, (attr, mask): (&QpAttr, QpMask)) {
    if caller.session.is_none() {
        return;
    }
    let to = attr.address.vector;
    let source = qp.device.gid(to.sgid_index.into());
    let mtu = match qp.transport {
        Transport::Ud => Some(qp.device.active_mtu()),
        _ => Mtu::from_code(attr.path_mtu),
    };
    let modified = |_| QpModified {
        qp: qp.number.get().into(),
        state: attr.qp_state.into(),
        mask: mask.0.into(),
        dest_qp: attr.dest_qp_num.into(),
        mtu: mtu.map_or(0, |mtu| mtu.bytes().into()),
        rq_psn: attr.rq_psn.into(),
        sq_psn: attr.sq_psn.into(),
        max_rd_atomic: attr.max_rd_atomic.into(),
        max_dest_rd_atomic: attr.max_dest_rd_atomic.into(),
        access: (attr.qp_access_flags as u32).into(),
        timeout: attr.timeout.into(),
        retry_cnt: attr.retry_cnt.into(),
        rnr_retry: attr.rnr_retry.into(),
        min_rnr_timer: attr.min_rnr_timer.into(),
        qkey: attr.qkey.into(),
        hop_limit: to.hop_limit.into(),
    };
    caller.log(modified, [source.octets(), to.dgid].as_bytes());
}
