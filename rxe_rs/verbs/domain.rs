// SPDX-License-Identifier: GPL-2.0

//! The verbs on protection domains and XRC domains.

use kernel::prelude::*;

use super::Link;
use crate::memory::{Domain, Share};
use crate::os::rdma::DomainOps;

pub(crate) struct Pd {
    pub(crate) domain: Domain,
    _share: Share,
}

impl DomainOps<Link> for Pd {
    fn create(link: &Link) -> Result<Self> {
        Ok(Self {
            domain: Domain(link.device.serial()),
            _share: link.pds.take()?,
        })
    }
}

/// The core shares an XRC domain among processes, and keeps the list of its target QPs.
pub(crate) struct Xrcd {
    pub(crate) domain: Domain,
    _share: Share,
}

impl DomainOps<Link> for Xrcd {
    fn create(link: &Link) -> Result<Self> {
        Ok(Self {
            domain: Domain(link.device.serial()),
            _share: link.xrcds.take()?,
        })
    }
}
