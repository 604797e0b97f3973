// SPDX-License-Identifier: GPL-2.0

//! The address of a UD WQE, which is in the WQE itself or in the address handle that it names.

use super::abi::GlobalRoute;
use crate::memory::Domain;
use crate::os::rdma::AddressAttr;
use crate::roce::ip_udp::Gid;

/// A flow label has 20 bits. UCX sets higher ones too, which other drivers ignore.
const FLOW_LABEL_BITS: u32 = 0x000f_ffff;

/// What the data path needs of an AH. A process's WQE names it by number.
pub(crate) struct Address {
    pub(crate) pd: Domain,
    pub(crate) destination: AddressVector,
}

impl From<&AddressAttr> for GlobalRoute {
    fn from(attr: &AddressAttr) -> Self {
        Self {
            dgid: attr.dgid,
            flow_label: attr.flow_label & FLOW_LABEL_BITS,
            sgid_index: attr.sgid_index,
            hop_limit: attr.hop_limit,
            traffic_class: attr.traffic_class,
            sl: attr.sl,
        }
    }
}

impl From<GlobalRoute> for AddressVector {
    fn from(route: GlobalRoute) -> Self {
        Self {
            gid: Gid::new(route.dgid),
            flow_label: route.flow_label,
            source_index: route.sgid_index,
            hop_limit: route.hop_limit,
            traffic_class: route.traffic_class,
            sl: route.sl,
        }
    }
}

/// The fields of a verbs address vector that RoCEv2 uses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct AddressVector {
    pub(crate) gid: Gid,
    pub(crate) flow_label: u32,
    pub(crate) source_index: u8,
    pub(crate) hop_limit: u8,
    pub(crate) traffic_class: u8,
    pub(crate) sl: u8,
}
