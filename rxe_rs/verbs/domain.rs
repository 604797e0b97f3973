// SPDX-License-Identifier: GPL-2.0

//! The verbs on protection domains and XRC domains.

use kernel::prelude::*;

use super::Link;
use crate::control::abi::{Feature, Object, Verb};
use crate::memory::{Domain, Share};
use crate::os::rdma::DomainOps;
use crate::session::Tracked;

pub(crate) type Pd = DomainObject<false>;
/// The core shares an XRC domain among processes, and keeps the list of its target QPs.
pub(crate) type Xrcd = DomainObject<true>;

pub(crate) struct DomainObject<const XRC: bool> {
    pub(crate) domain: Domain,
    _share: Share,
    _tracked: Option<Tracked>,
}

impl<const XRC: bool> DomainOps<Link> for DomainObject<XRC> {
    fn create(link: &Link, for_process: bool) -> Result<Self> {
        let (quota, tracked) = if XRC {
            let caller = link.call(Verb::OpenXrcd, for_process)?;
            caller.require(Feature::Xrc)?;
            (&link.xrcds, None)
        } else {
            let caller = link.call(Verb::AllocPd, for_process)?;
            (&link.pds, Some(caller.track(Object::Pd)?))
        };
        Ok(Self {
            domain: Domain(link.device.serial()),
            _share: quota.take()?,
            _tracked: tracked,
        })
    }
}
