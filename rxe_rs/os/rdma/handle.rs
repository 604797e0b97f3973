// SPDX-License-Identifier: GPL-2.0

//! A driver's handle of its own `struct ib_device`, for its index, its events and its traces.

use super::types::DeviceEvent;
use super::PORT;
use crate::os::bindings::{self, ib_device};

/// All methods may be called in any context.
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
