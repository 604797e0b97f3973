// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use kernel::prelude::*;

use super::abi::{CreateAhResponse, GlobalRoute};
use super::domain::{Domain, Pd};
use super::Link;
use crate::datapath::AddressVector;
use crate::os::rdma::{AddressAttr, AhOps, Udata};
use crate::os::sync::loan::Owner;
use crate::os::sync::table::Entry;
use crate::roce::ip_udp::Gid;

/// UCX sets the bits above these, and other drivers ignore them.
const FLOW_LABEL_BITS: u32 = 0x000f_ffff;

/// What a user's WQE finds under the number of an address handle.
pub(crate) struct Address {
    pub(super) pd: Domain,
    pub(super) destination: AddressVector,
}

pub(crate) struct Ah {
    pub(super) attr: AddressAttr,
    /// A kernel caller's handle needs no number: its address is copied into each WQE.
    _published: Option<(Entry<Address>, Owner<Address>)>,
}

impl AhOps<Link> for Ah {
    fn create(link: &Link, pd: &Pd, attr: &AddressAttr, udata: Option<Udata<'_>>) -> Result<Self> {
        let publish = |mut udata: Udata<'_>| -> Result<_> {
            let address = Owner::from_value(Address {
                pd: pd.domain,
                destination: GlobalRoute::from(attr).into(),
            })?;
            let entry = Entry::reserve(&link.device.addresses)?;
            udata.respond(CreateAhResponse {
                number: entry.number(),
                reserved: 0,
            })?;
            Ok((entry.publish(address.lend()), address))
        };
        Ok(Self {
            attr: *attr,
            _published: udata.map(publish).transpose()?,
        })
    }

    fn query(&self) -> AddressAttr {
        self.attr
    }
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
