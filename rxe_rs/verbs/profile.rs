// SPDX-License-Identifier: GPL-2.0

//! Lowers what a device reports to what the profile of the asking process allows.

use crate::control::abi::Feature;
use crate::os::rdma::types::{AtomicCap, DeviceCaps, Features, KernelCaps, OdpOps};
use crate::os::rdma::DeviceAttr;
use crate::session::Session;

/// The extensions that a process of `session` cannot negotiate.
pub(super) fn withheld(session: &Session) -> Features {
    Features::XRC.when(session.lacks(Feature::Xrc))
        | Features::TAGS.when(session.lacks(Feature::TagMatching))
        | Features::TIMESTAMPS.when(session.lacks(Feature::Timestamps))
        | Features::DEVICE_MEMORY.when(session.lacks(Feature::DeviceMemory))
        | Features::RAW.when(session.lacks(Feature::RawPackets))
}

pub(super) fn lower<T: Ord + Copy + TryFrom<u64>>(reported: &mut T, limit: u64) {
    *reported = T::try_from(limit).map_or(*reported, |limit| limit.min(*reported));
}

pub(super) fn restrict(attr: &mut DeviceAttr, session: &Session) {
    macro_rules! lower {
        ($($field:ident),*) => { $(lower(&mut attr.$field, session.settings.$field);)* };
    }
    lower!(
        max_pd,
        max_mr,
        max_cq,
        max_srq,
        max_qp,
        max_ah,
        max_mr_size,
        max_cqe,
        max_qp_wr
    );
    lower!(
        max_send_sge,
        max_recv_sge,
        max_sge_rd,
        max_srq_wr,
        max_srq_sge
    );
    lower!(max_qp_rd_atom, max_qp_init_rd_atom);
    let lacks = |feature| session.lacks(feature);
    let windows = DeviceCaps::MEM_WINDOW | DeviceCaps::MEM_WINDOW_TYPE_2B;
    let caps = windows.when(lacks(Feature::Windows))
        | DeviceCaps::SRQ_RESIZE.when(lacks(Feature::Srq))
        | DeviceCaps::FLUSH_GLOBAL.when(lacks(Feature::Flush))
        | DeviceCaps::ATOMIC_WRITE.when(lacks(Feature::AtomicWrite));
    attr.device_cap_flags &= !caps.0;
    let paged = OdpOps::ATOMIC.when(lacks(Feature::Atomics))
        | OdpOps::SRQ_RECV.when(lacks(Feature::Srq))
        | OdpOps::FLUSH.when(lacks(Feature::Flush))
        | OdpOps::ATOMIC_WRITE.when(lacks(Feature::AtomicWrite));
    attr.odp_caps.per_transport_caps.rc_odp_caps &= !paged.0;
    if lacks(Feature::Windows) {
        attr.max_mw = 0;
    }
    if lacks(Feature::Srq) {
        (attr.max_srq, attr.max_srq_wr, attr.max_srq_sge) = (0, 0, 0);
    }
    if lacks(Feature::Atomics) {
        attr.atomic_cap = AtomicCap::NONE.0;
    }
    if lacks(Feature::OnDemandPaging) {
        attr.kernel_cap_flags &= !KernelCaps::ON_DEMAND_PAGING.0;
        attr.odp_caps = Default::default();
    }
    if lacks(Feature::Multicast) {
        (attr.max_mcast_grp, attr.max_mcast_qp_attach) = (0, 0);
        attr.max_total_mcast_qp_attach = 0;
    }
}
