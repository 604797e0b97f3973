// SPDX-License-Identifier: GPL-2.0

//! A driver's handle of its own `struct ib_device`, for its index, its events and its traces.

use core::ptr::NonNull;

use kernel::sync::aref::ARef;

use super::types::DeviceEvent;
use super::PORT;
use crate::os::bindings::{self, ib_device};
use crate::os::net::NetDevice;

/// Its methods may be called in any context, unless they say that they sleep.
///
/// # Invariants
///
/// The pointer is valid as long as this exists.
pub(crate) struct DeviceHandle(pub(super) *const ib_device);

// SAFETY: The core's functions may be called on any CPU. Traces read the device's name, as bytes
// that may change meanwhile.
unsafe impl Send for DeviceHandle {}
// SAFETY: As above.
unsafe impl Sync for DeviceHandle {}

impl DeviceHandle {
    /// The number that `rdma dev` shows. It means nothing before the device is registered.
    pub(crate) fn index(&self) -> u32 {
        // SAFETY: By the invariant. The core sets the field once, and any value will do.
        unsafe { (&raw const (*self.0).index).read_volatile() }
    }

    /// Has the core delete the port's GIDs and add them again, which alone raises
    /// `IB_EVENT_GID_CHANGE`. Sleeps, and takes the RTNL lock.
    pub(crate) fn renew_gids(&self) {
        let device = self.0.cast_mut();
        // SAFETY: By the invariant. The reference keeps the device registered, and the core returns
        // a counted network device or null.
        unsafe {
            if !bindings::rdma_rs_ib_device_try_get(device) {
                return;
            }
            if let Some(netdev) = NonNull::new(bindings::ib_device_get_netdev(device, PORT)) {
                let netdev = ARef::<NetDevice>::from_raw(netdev.cast());
                bindings::roce_del_all_netdev_gids(device, PORT, netdev.as_ptr());
                bindings::rdma_roce_rescan_port(device, PORT);
            }
            bindings::ib_device_put(device);
        }
    }

    /// Tells all users of the device, unless it is being removed.
    pub(crate) fn dispatch(&self, event: DeviceEvent) {
        let mut event = bindings::ib_event {
            device: self.0.cast_mut(),
            event: event as u32,
            ..Default::default()
        };
        event.element.port_num = PORT;
        // SAFETY: By the invariant. The reference keeps the device registered, and unregistering
        // then waits for the work that delivers the event.
        unsafe {
            if bindings::rdma_rs_ib_device_try_get(event.device) {
                bindings::ib_dispatch_event(&event);
                bindings::ib_device_put(event.device);
            }
        }
    }
}
