// SPDX-License-Identifier: GPL-2.0

//! The performance management agent, from which the core fills `ports/1/counters` in sysfs.

use kernel::prelude::*;

use super::device::driver;
use super::Driver;
use crate::os::bindings::{self, ib_mad};

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
const CAPABILITY_EXTENDED_WIDTH: u16 = 1 << 9;

/// Where an attribute starts in the data of a MAD.
const ATTRIBUTE_OFFSET: usize = 40;

/// The standard counters of a port.
pub(crate) struct PortCounters {
    pub(crate) sent_bytes: u64,
    pub(crate) received_bytes: u64,
    pub(crate) sent_packets: u64,
    pub(crate) received_packets: u64,
    pub(crate) sent_unicast: u64,
    pub(crate) received_unicast: u64,
    pub(crate) sent_multicast: u64,
    pub(crate) received_multicast: u64,
    pub(crate) receive_errors: u64,
    pub(crate) receive_constraint_errors: u64,
    pub(crate) send_discards: u64,
    pub(crate) link_downed: u64,
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.process_mad = Some(process_mad::<D>);
}

/// Writes the attribute `id` into the zeroed `data`, if it is one that is kept.
fn describe(id: u16, counters: &PortCounters, data: &mut [u8]) -> Option<()> {
    let mut put = |offset: usize, field: &[u8]| {
        let place = data.get_mut(offset..)?.get_mut(..field.len())?;
        place.copy_from_slice(field);
        Some(())
    };
    // The error counters are narrow, and stop at their highest value.
    let byte = |count: u64| [count.try_into().unwrap_or(u8::MAX)];
    let word = |count: u64| count.try_into().unwrap_or(u16::MAX).to_be_bytes();
    match id {
        CLASS_PORT_INFO => put(2, &CAPABILITY_EXTENDED_WIDTH.to_be_bytes()),
        PORT_COUNTERS => {
            put(7, &byte(counters.link_downed))?;
            put(8, &word(counters.receive_errors))?;
            put(14, &word(counters.send_discards))?;
            put(17, &byte(counters.receive_constraint_errors))
        }
        PORT_COUNTERS_EXTENDED => {
            // Data is counted in words of four bytes.
            put(8, &(counters.sent_bytes / 4).to_be_bytes())?;
            put(16, &(counters.received_bytes / 4).to_be_bytes())?;
            put(24, &counters.sent_packets.to_be_bytes())?;
            put(32, &counters.received_packets.to_be_bytes())?;
            put(40, &counters.sent_unicast.to_be_bytes())?;
            put(48, &counters.received_unicast.to_be_bytes())?;
            put(56, &counters.sent_multicast.to_be_bytes())?;
            put(64, &counters.received_multicast.to_be_bytes())
        }
        _ => None,
    }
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
    let (counters, data) = unsafe { (driver::<D>(device).port_counters(), &mut (*response).data) };
    data.get_mut(ATTRIBUTE_OFFSET..)
        .and_then(|data| describe(u16::from_be(header.attr_id), &counters, data))
        .map_or(PASSED_ON, |()| {
            PASSED_ON | bindings::IB_MAD_RESULT_REPLY as c_int
        })
}
