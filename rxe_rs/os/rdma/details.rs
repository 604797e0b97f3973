// SPDX-License-Identifier: GPL-2.0

//! A driver's own fields in the output of `rdma resource`.

use kernel::error::to_result;
use kernel::prelude::*;

use crate::os::bindings::{self, sk_buff};

/// The `RDMA_NLDEV_ATTR_DRIVER` table of a netlink message. Adding a value fails with `EMSGSIZE`
/// when the message is full.
///
/// # Invariants
///
/// The message is ours to add to, and the driver's table in it is open.
pub(crate) struct DriverAttributes(*mut sk_buff);

impl DriverAttributes {
    /// Adds the table that `fill` writes to `message`.
    ///
    /// # Safety
    ///
    /// `message` must be a netlink message that the caller is building.
    pub(super) unsafe fn add_to(
        message: *mut sk_buff,
        fill: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        // SAFETY: By the requirement above. After a failure the core takes back the whole entry.
        unsafe {
            let kind = bindings::RDMA_NLDEV_ATTR_DRIVER as c_int;
            let table = bindings::rdma_rs_nla_nest_start(message, kind);
            if table.is_null() {
                return Err(EMSGSIZE);
            }
            // INVARIANT: Just opened.
            fill(&mut Self(message))?;
            bindings::rdma_rs_nla_nest_end(message, table);
        }
        Ok(())
    }

    pub(crate) fn number(&mut self, name: &CStr, value: u32) -> Result {
        // SAFETY: By the invariant, and the name is a C string.
        to_result(unsafe { bindings::rdma_nl_put_driver_u32(self.0, name.as_char_ptr(), value) })
    }

    pub(crate) fn text(&mut self, name: &CStr, value: &CStr) -> Result {
        // SAFETY: By the invariant, and both are C strings.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_string(self.0, name.as_char_ptr(), value.as_char_ptr())
        })
    }
}
