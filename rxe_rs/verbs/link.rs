// SPDX-License-Identifier: GPL-2.0

//! A device as the RDMA core sees it: what `rdma link add` makes.

use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

use super::limits::{self, MAX_OBJECTS};
use super::{ah, counters, cq, device_memory, domain, flow, mr, mw, qp_kind, srq, work_queue};
use crate::datapath::{Device, Namespace};
use crate::memory::Quota;
use crate::os::c;
use crate::os::net::{Membership, MulticastGroups, NetDevice, Tunnels};
use crate::os::rdma::{Driver, GidEntry, PortCounters, Tracer, Udata};
use crate::os::refusal::ensure;
use crate::os::sync::loan::Loan;
use crate::os::sync::workqueue::Workqueue;
use crate::queue::abi::{self, OpenCommand, OpenResponse};
use crate::roce::counter::Counter;
use crate::roce::header::DEFAULT_PKEY;
use crate::roce::number::{Mtu, MAX_MESSAGE};
use crate::roce::tags::MAX_RENDEZVOUS_LEN;

/// What software that knows Soft-RoCE looks for.
const VENDOR_ID: u32 = 0x00ff_ffff;
/// The longest that a responder may take, as an ACK timeout code: 134 ms.
const ACK_DELAY: u8 = 15;
/// The most that a packet adds to its payload: IPv6, UDP, BTH, XRCETH, RETH, immediate and ICRC.
const PACKET_OVERHEAD: u32 = 40 + 8 + 12 + 4 + 16 + 4 + 4;

const CAPABILITIES: c::ib_device_cap_flags = c::IB_DEVICE_BAD_PKEY_CNTR
    | c::IB_DEVICE_BAD_QKEY_CNTR
    | c::IB_DEVICE_UD_AV_PORT_ENFORCE
    | c::IB_DEVICE_PORT_ACTIVE_EVENT
    | c::IB_DEVICE_SYS_IMAGE_GUID
    | c::IB_DEVICE_RC_RNR_NAK_GEN
    | c::IB_DEVICE_SRQ_RESIZE
    | c::IB_DEVICE_MEM_WINDOW
    | c::IB_DEVICE_MEM_WINDOW_TYPE_2B
    | c::IB_DEVICE_MEM_MGT_EXTENSIONS
    | c::IB_DEVICE_FLUSH_GLOBAL
    | c::IB_DEVICE_ATOMIC_WRITE;

const ODP_MESSAGES: u32 =
    c::IB_ODP_SUPPORT_SEND | c::IB_ODP_SUPPORT_RECV | c::IB_ODP_SUPPORT_SRQ_RECV;
const ODP_UNRELIABLE: u32 = ODP_MESSAGES | c::IB_ODP_SUPPORT_WRITE;
const ODP_RELIABLE: u32 = ODP_UNRELIABLE | c::IB_ODP_SUPPORT_READ | c::IB_ODP_SUPPORT_ATOMIC;

const FEATURES: u64 = (c::RXE_RS_FEATURE_XRC
    | c::RXE_RS_FEATURE_POLLING
    | c::RXE_RS_FEATURE_TAGS
    | c::RXE_RS_FEATURE_TIMESTAMPS
    | c::RXE_RS_FEATURE_DEVICE_MEMORY
    | c::RXE_RS_FEATURE_USER_RINGS
    | c::RXE_RS_FEATURE_DIRECT
    | c::RXE_RS_FEATURE_RAW
    | c::RXE_RS_FEATURE_DOORBELL) as u64;
/// Timestamps count nanoseconds.
const CLOCK_KHZ: u64 = 1_000_000;

/// What PortRcvErrors sums up: packets that are damaged or malformed, or that overrun a buffer.
const RECEIVE_ERRORS: [Counter; 4] = [
    Counter::DropBadIcrc,
    Counter::DropMalformed,
    Counter::DropBadOpcode,
    Counter::DropBacklog,
];

pub(crate) struct Link {
    pub(super) device: Arc<Device>,
    pub(super) pds: Quota,
    pub(super) xrcds: Quota,
    pub(super) cqs: Quota,
    pub(super) device_memory: Quota,
    pub(super) tables: Quota,
    pub(super) flows: Arc<flow::Flows>,
    pub(super) ip_groups: Arc<MulticastGroups>,
    guid: u64,
    active: Atomic<bool>,
    _membership: Membership<Namespace>,
    pub(super) netdev: ARef<NetDevice>,
}

impl Driver for Link {
    const LINK_TYPE: &'static CStr = c"rxe";
    const ID: c::rdma_driver_id = c::RDMA_DRIVER_RXE;
    const ABI_VERSION: u32 = abi::VERSION;
    const GID_TABLE_LEN: i32 = limits::GID_TABLE_LEN;
    const PKEY: u16 = DEFAULT_PKEY;
    const COUNTERS: &'static [&'static CStr] = Counter::NAMES;

    /// For the workqueue, see [`crate::memory::Pager`].
    type Shared = (Tunnels<Namespace>, Arc<MulticastGroups>, Arc<Workqueue>);
    type Pd = domain::Pd;
    type Xrcd = domain::Xrcd;
    type Ah = ah::Ah;
    type Dm = device_memory::Dm;
    type Mr = mr::Mr;
    type Mw = mw::Mw;
    type Cq = cq::Cq;
    type Srq = srq::Srq;
    type Qp = qp_kind::Qp;
    type Wq = work_queue::Wq;
    type IndirectionTable = work_queue::IndirectionTable;
    type Flow = flow::Flow;
    type CounterSet = counters::CounterSet;

    fn new(
        (tunnels, groups, reaper): &Self::Shared,
        netdev: &NetDevice,
        tracer: Loan<Tracer>,
    ) -> Result<Self> {
        if netdev.is_vlan() {
            pr_err!("add the link on the device below the VLAN, which serves its VLANs too\n");
            return Err(EPERM);
        }
        let (membership, net) = tunnels.join(netdev)?;
        let device = Device::new(membership.receiver().clone(), net, reaper, tracer)?;
        let link = Self {
            flows: flow::Flows::new(&device, netdev)?,
            device,
            tables: Quota::new(MAX_OBJECTS)?,
            pds: Quota::new(MAX_OBJECTS)?,
            xrcds: Quota::new(MAX_OBJECTS)?,
            cqs: Quota::new(MAX_OBJECTS)?,
            device_memory: Quota::new(limits::MAX_DEVICE_MEMORY)?,
            ip_groups: groups.clone(),
            guid: netdev.eui64(),
            active: Atomic::new(false),
            _membership: membership,
            netdev: netdev.into(),
        };
        link.link_changed();
        Ok(link)
    }

    fn guid(&self) -> u64 {
        self.guid
    }

    fn query_device(&self, attr: &mut c::ib_device_attr, extensions: u64) {
        let (objects, sges) = (reported(MAX_OBJECTS), reported(limits::MAX_SGE));
        let rd_atomic = limits::MAX_RD_ATOMIC.into();
        attr.vendor_id = VENDOR_ID;
        attr.device_cap_flags = CAPABILITIES as u64;
        attr.atomic_cap = c::IB_ATOMIC_HCA;
        attr.local_ca_ack_delay = ACK_DELAY;
        attr.max_mr_size = u64::MAX;
        attr.page_size_cap = 0xffff_f000;
        attr.max_fast_reg_page_list_len = limits::MAX_FAST_REG_PAGES;
        (attr.max_pd, attr.max_ah, attr.max_mr, attr.max_mw) = (objects, objects, objects, objects);
        (attr.max_cq, attr.max_cqe) = (objects, reported(limits::MAX_CQE));
        (attr.max_qp, attr.max_qp_wr) = (objects, reported(limits::MAX_WR));
        (attr.max_srq, attr.max_srq_wr) = (objects, reported(limits::MAX_WR));
        (attr.max_send_sge, attr.max_recv_sge) = (sges, sges);
        (attr.max_sge_rd, attr.max_srq_sge) = (sges, sges);
        (attr.max_qp_rd_atom, attr.max_qp_init_rd_atom) = (rd_atomic, rd_atomic);
        attr.kernel_cap_flags = c::IBK_ON_DEMAND_PAGING.into();
        attr.odp_caps.general_caps = (c::IB_ODP_SUPPORT | c::IB_ODP_SUPPORT_IMPLICIT).into();
        let odp = &mut attr.odp_caps.per_transport_caps;
        odp.rc_odp_caps = ODP_RELIABLE | c::IB_ODP_SUPPORT_FLUSH | c::IB_ODP_SUPPORT_ATOMIC_WRITE;
        (odp.uc_odp_caps, odp.ud_odp_caps) = (ODP_UNRELIABLE, ODP_MESSAGES);
        attr.max_mcast_grp = reported(limits::MAX_GROUP_ATTACHMENTS);
        attr.max_total_mcast_qp_attach = reported(limits::MAX_GROUP_ATTACHMENTS);
        attr.max_mcast_qp_attach = reported(limits::MAX_QPS_PER_GROUP);
        attr.max_res_rd_atom = reported(MAX_OBJECTS.saturating_mul(limits::MAX_RD_ATOMIC.into()));

        // The stock provider would pass these on to programs, and then refuse their verbs. Its
        // plain query gets the copy that the core made for kernel callers, so they see none either.
        let agreed = |feature| extensions & u64::from(feature) != 0;
        if agreed(c::RXE_RS_FEATURE_XRC) {
            attr.device_cap_flags |= c::IB_DEVICE_XRC as u64;
            attr.odp_caps.per_transport_caps.xrc_odp_caps = ODP_RELIABLE & !c::IB_ODP_SUPPORT_RECV;
        }
        if agreed(c::RXE_RS_FEATURE_TAGS) {
            attr.tm_caps = c::ib_tm_caps {
                max_rndv_hdr_size: MAX_RENDEZVOUS_LEN as u32,
                max_num_tags: limits::MAX_TAGS.into(),
                flags: c::IB_TM_CAP_RNDV_RC,
                max_ops: limits::MAX_TAG_OPERATIONS,
                max_sge: limits::MAX_TAG_SGE as u32,
            };
        }
        if agreed(c::RXE_RS_FEATURE_TIMESTAMPS) {
            (attr.timestamp_mask, attr.hca_core_clock) = (u64::MAX, CLOCK_KHZ);
        }
        if agreed(c::RXE_RS_FEATURE_DEVICE_MEMORY) {
            attr.max_dm_size = limits::MAX_DEVICE_MEMORY.into();
        }
        if agreed(c::RXE_RS_FEATURE_RAW) {
            attr.device_cap_flags |= c::IB_DEVICE_MANAGED_FLOW_STEERING as u64;
            attr.max_wq_type_rq = MAX_OBJECTS;
            attr.rss_caps = c::ib_rss_caps {
                supported_qpts: 1 << c::IB_QPT_RAW_PACKET,
                max_rwq_indirection_tables: MAX_OBJECTS,
                max_rwq_indirection_table_size: limits::MAX_TABLE_LEN,
            };
        }
    }

    fn query_port(&self, attr: &mut c::ib_port_attr) {
        let count = |counter| self.device.total(counter).try_into().unwrap_or(u32::MAX);
        attr.max_mtu = Mtu::B4096 as u32;
        attr.active_mtu = self.follow_mtu() as u32;
        attr.phys_mtu = self.netdev.mtu();
        attr.max_msg_sz = MAX_MESSAGE;
        attr.max_vl_num = 1;
        attr.port_cap_flags = c::IB_PORT_CM_SUP;
        attr.bad_pkey_cntr = count(Counter::DropBadPkey);
        attr.qkey_viol_cntr = count(Counter::DropBadQkey);
    }

    fn open(&self, udata: &mut Udata<'_>) -> Result<u64> {
        let command: OpenCommand = udata.request()?;
        ensure(command.reserved == 0, EOPNOTSUPP, "a reserved field is set")?;
        let mut features = command.features & FEATURES;
        if !self.netdev.is_ethernet() {
            features &= !u64::from(c::RXE_RS_FEATURE_RAW);
        }
        udata.respond(OpenResponse {
            features,
            reserved: 0,
        })?;
        Ok(features)
    }

    fn add_gid(&self, entry: &GidEntry<'_>) -> Result {
        // The tunnel sockets hear nothing of another namespace. Refusing keeps the GID unlisted.
        if !entry.netdev.shares_namespace_with(&self.netdev) {
            return Err(EOPNOTSUPP);
        }
        let own = entry.netdev == &*self.netdev;
        self.device.namespace.bind(&self.device, entry, own)
    }

    fn del_gid(&self, index: u16) {
        self.device.namespace.unbind(&self.device, Some(index));
    }

    fn counter(&self, index: usize) -> u64 {
        self.device.counters.get(index)
    }

    fn port_counters(&self) -> PortCounters {
        let count = |counter| self.device.total(counter);
        PortCounters {
            sent_bytes: count(Counter::SentBytes),
            received_bytes: count(Counter::ReceivedBytes),
            sent_packets: count(Counter::SentPackets),
            received_packets: count(Counter::ReceivedPackets),
            sent_unicast: count(Counter::SentUnicast),
            received_unicast: count(Counter::ReceivedUnicast),
            sent_multicast: count(Counter::SentMulticast),
            received_multicast: count(Counter::ReceivedMulticast),
            receive_errors: RECEIVE_ERRORS
                .map(count)
                .into_iter()
                .fold(0, u64::wrapping_add),
            receive_constraint_errors: count(Counter::DropBadPkey),
            send_discards: count(Counter::SendError),
            link_downed: count(Counter::LinkDowned),
        }
    }

    fn link_changed(&self) {
        self.follow_mtu();
        let active = self.netdev.is_active();
        if self.active.xchg(active, Relaxed) && !active {
            self.device.counters.add(Counter::LinkDowned, 1);
        }
    }
}

impl Link {
    /// Makes the active MTU the largest whose packets fit the network device.
    fn follow_mtu(&self) -> Mtu {
        let room = self.netdev.mtu().saturating_sub(PACKET_OVERHEAD);
        let mtu = Mtu::ALL
            .into_iter()
            .rfind(|mtu| mtu.bytes() <= room)
            .unwrap_or_default();
        self.device.set_active_mtu(mtu);
        mtu
    }
}

/// A limit as `ib_device_attr` holds it, which is signed before Linux 7.3.
fn reported<T: TryFrom<u32> + Default>(limit: u32) -> T {
    limit.try_into().unwrap_or_default()
}

impl Drop for Link {
    fn drop(&mut self) {
        // The namespace and the device refer to each other while an address is bound.
        self.device.namespace.unbind(&self.device, None);
    }
}
