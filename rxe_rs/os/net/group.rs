// SPDX-License-Identifier: GPL-2.0

//! Membership of IP multicast groups.

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use super::super::bindings;
use super::{rtnl_lock, NetDevice};

/// Makes a device take a group's packets, until this is dropped. Both ends of that sleep.
///
/// # Invariants
///
/// `state` is what joining `group` on `device` returned.
pub(crate) struct GroupMembership {
    device: ARef<NetDevice>,
    group: [u8; 16],
    state: *mut c_void,
}

// SAFETY: The state is used only under the RTNL lock.
unsafe impl Send for GroupMembership {}

impl GroupMembership {
    /// `group` is an IPv6 address, or an IPv4 address mapped into one.
    pub(crate) fn join(device: &NetDevice, group: [u8; 16]) -> Result<Self> {
        let _rtnl = rtnl_lock();
        // SAFETY: The device is alive, the address has 16 bytes, and the RTNL lock is held.
        let state = unsafe { bindings::rdma_rs_join_group(device.as_ptr(), group.as_ptr()) };
        Ok(Self {
            state: from_err_ptr(state)?,
            device: device.into(),
            group,
        })
    }
}

impl Drop for GroupMembership {
    fn drop(&mut self) {
        let _rtnl = rtnl_lock();
        // SAFETY: By the invariant, and the RTNL lock is held.
        unsafe {
            bindings::rdma_rs_leave_group(self.device.as_ptr(), self.group.as_ptr(), self.state)
        };
    }
}
