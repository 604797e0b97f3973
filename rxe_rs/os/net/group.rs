// SPDX-License-Identifier: GPL-2.0

//! Membership of IP multicast groups.

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use super::super::bindings;
use super::{rtnl_lock, NetDevice};

/// Makes a device take a group's packets, until this is dropped. Both ends of that sleep.
pub(crate) struct GroupMembership {
    device: ARef<NetDevice>,
    /// Only compared. A device that moves leaves its groups behind.
    namespace: usize,
    group: [u8; 16],
}

impl GroupMembership {
    /// `group` is an IPv6 address, or an IPv4 address mapped into one.
    pub(crate) fn join(device: &NetDevice, group: [u8; 16]) -> Result<Self> {
        let _rtnl = rtnl_lock();
        // SAFETY: The device is alive, the address has 16 bytes, and the RTNL lock is held.
        to_result(unsafe {
            bindings::rdma_rs_change_group(device.as_ptr(), group.as_ptr(), true)
        })?;
        Ok(Self {
            device: device.into(),
            namespace: device.info().net as usize,
            group,
        })
    }
}

impl Drop for GroupMembership {
    fn drop(&mut self) {
        let _rtnl = rtnl_lock();
        if self.device.info().net as usize == self.namespace {
            // SAFETY: As in `join`.
            unsafe {
                bindings::rdma_rs_change_group(self.device.as_ptr(), self.group.as_ptr(), false)
            };
        }
    }
}
