// SPDX-License-Identifier: GPL-2.0

//! The performance management agent, from which the core fills `ports/1/counters` in sysfs.

use kernel::prelude::*;

use super::device::driver;
use super::Driver;
use crate::os::bindings::{self, ib_mad};

/// Where an attribute starts in the data of a MAD.
const ATTRIBUTE_OFFSET: usize = 40;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.process_mad = Some(process_mad::<D>);
}

/// Answers the core's own queries. A MAD from the wire comes with a completion, and passes on.
///
/// # Safety
///
/// Must be called by the RDMA core as this operation, on a device of `D`.
unsafe extern "C" fn process_mad<D: Driver>(
    device: *mut bindings::ib_device,
    _flags: c_int,
    _port: u32,
    completion: *const bindings::ib_wc,
    _grh: *const bindings::ib_grh,
    request: *const ib_mad,
    response: *mut ib_mad,
    _size: *mut usize,
    _pkey_index: *mut u16,
) -> c_int {
    const PASSED_ON: c_int = bindings::IB_MAD_RESULT_SUCCESS as c_int;

    // SAFETY: The core passes a valid request.
    let header = unsafe { (*request).mad_hdr };
    if !completion.is_null()
        || u32::from(header.mgmt_class) != bindings::IB_MGMT_CLASS_PERF_MGMT
        || u32::from(header.method) != bindings::IB_MGMT_METHOD_GET
    {
        return PASSED_ON;
    }
    // SAFETY: The device is valid, and the response is zeroed and ours during the call.
    let (driver, data) = unsafe { (driver::<D>(device), &mut (*response).data) };
    data.get_mut(ATTRIBUTE_OFFSET..)
        .and_then(|data| driver.performance_attribute(u16::from_be(header.attr_id), data))
        .map_or(PASSED_ON, |()| {
            PASSED_ON | bindings::IB_MAD_RESULT_REPLY as c_int
        })
}
