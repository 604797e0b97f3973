// SPDX-License-Identifier: GPL-2.0

//! The names of RDMA devices, which the module knows only by their index.

use std::collections::BTreeMap;

use nix::sys::socket::SockProtocol;

use crate::netlink::{self, field, find_attribute, find_text, Socket};

/// `RDMA_NLDEV_CMD_GET` of `RDMA_NL_NLDEV`.
const GET_DEVICES: u16 = (5 << 10) + 1;
/// `RDMA_NLDEV_ATTR_DEV_INDEX`.
const INDEX: u16 = 1;
/// `RDMA_NLDEV_ATTR_DEV_NAME`.
const NAME: u16 = 2;

/// The devices that this process can see now.
pub(crate) fn list() -> Result<Vec<(u64, String)>, netlink::Error> {
    let replies = Socket::open(SockProtocol::NetlinkRDMA)?.dump(GET_DEVICES)?;
    let device = |reply: &Vec<u8>| {
        let index = u32::from_ne_bytes(field(find_attribute(reply, INDEX)?, 0)?);
        Some((index.into(), find_text(reply, NAME)?))
    };
    Ok(replies.iter().filter_map(device).collect())
}

/// Remembers names, so that a device keeps its own after it is deleted.
#[derive(Default)]
pub(crate) struct Devices(BTreeMap<u64, String>);

impl Devices {
    /// A device that is gone, or is hidden in another namespace, goes by its index.
    pub(crate) fn name(&mut self, index: u64) -> String {
        if !self.0.contains_key(&index) {
            self.0.extend(list().unwrap_or_default());
        }
        let name = self.0.entry(index).or_insert_with(|| format!("#{index}"));
        name.clone()
    }
}

#[cfg(test)]
impl FromIterator<(u64, String)> for Devices {
    fn from_iter<T: IntoIterator<Item = (u64, String)>>(devices: T) -> Self {
        Self(devices.into_iter().collect())
    }
}
