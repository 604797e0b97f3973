// SPDX-License-Identifier: GPL-2.0

//! The attributes of the performance management agent: a port's standard counters.

use crate::roce::counter::Counter;

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
const CAPABILITY_EXTENDED_WIDTH: u16 = 1 << 9;

/// What PortRcvErrors sums up: packets that are damaged or malformed, or that overrun a buffer.
const RECEIVE_ERRORS: [Counter; 4] = [
    Counter::DropBadIcrc,
    Counter::DropMalformed,
    Counter::DropBadOpcode,
    Counter::DropBacklog,
];

/// Writes the attribute `id` into the zeroed `data`, if it is one that is kept.
pub(super) fn describe(
    id: u16,
    total: impl Fn(Counter) -> u64 + Copy,
    data: &mut [u8],
) -> Option<()> {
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
            let errors = RECEIVE_ERRORS.map(total).into_iter();
            put(7, &byte(total(Counter::LinkDowned)))?;
            put(8, &word(errors.fold(0, u64::wrapping_add)))?;
            put(14, &word(total(Counter::SendError)))?;
            put(17, &byte(total(Counter::DropBadPkey)))
        }
        PORT_COUNTERS_EXTENDED => {
            // Data is counted in words of four bytes.
            put(8, &(total(Counter::SentBytes) / 4).to_be_bytes())?;
            put(16, &(total(Counter::ReceivedBytes) / 4).to_be_bytes())?;
            put(24, &total(Counter::SentPackets).to_be_bytes())?;
            put(32, &total(Counter::ReceivedPackets).to_be_bytes())?;
            put(40, &total(Counter::SentUnicast).to_be_bytes())?;
            put(48, &total(Counter::ReceivedUnicast).to_be_bytes())?;
            put(56, &total(Counter::SentMulticast).to_be_bytes())?;
            put(64, &total(Counter::ReceivedMulticast).to_be_bytes())
        }
        _ => None,
    }
}
