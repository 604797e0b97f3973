// SPDX-License-Identifier: GPL-2.0

//! The verbs on protection domains and XRC domains.

use kernel::prelude::*;

use super::Link;
use crate::memory::{Domain, Share};
use crate::os::rdma::DomainOps;

pub(crate) type Pd = DomainObject<false>;
/// The core shares an XRC domain among processes, and keeps the list of its target QPs.
pub(crate) type Xrcd = DomainObject<true>;

pub(crate) struct DomainObject<const XRC: bool> {
    pub(crate) domain: Domain,
    _share: Share,
}

impl<const XRC: bool> DomainOps<Link> for DomainObject<XRC> {
    fn create(link: &Link) -> Result<Self> {
        let quota = if XRC { &link.xrcds } else { &link.pds };
        Ok(Self {
            domain: Domain(link.device.serial()),
            _share: quota.take()?,
        })
    }
}
