// SPDX-License-Identifier: GPL-2.0

//! Receive-side scaling (RSS): the Toeplitz hash of a frame's addresses and ports.
//!
//! A raw packet QP with an indirection table uses it to choose the work queue for a frame.

use super::frame::{Field, Fields, Layer};

/// The longest input (two IPv6 addresses and two ports) plus the four bytes of the hash.
pub(crate) const KEY_LEN: usize = 36 + 4;

/// The fields that can be hashed and their lengths, in the order of `enum ibv_rx_hash_fields`.
const INPUTS: [(Layer, Field, usize); 8] = [
    (Layer::Ipv4, Field::SourceIp, 4),
    (Layer::Ipv4, Field::DestinationIp, 4),
    (Layer::Ipv6, Field::SourceIp, 16),
    (Layer::Ipv6, Field::DestinationIp, 16),
    (Layer::Tcp, Field::SourcePort, 2),
    (Layer::Tcp, Field::DestinationPort, 2),
    (Layer::Udp, Field::SourcePort, 2),
    (Layer::Udp, Field::DestinationPort, 2),
];

pub(crate) struct Toeplitz {
    pub(crate) key: [u8; KEY_LEN],
    /// A bit for each of the [`INPUTS`].
    pub(crate) selected: u8,
}

impl Toeplitz {
    /// Hashes the selected fields that the frame has. If it has none, the hash is zero.
    pub(crate) fn hash(&self, fields: &Fields) -> u32 {
        let input = (0..)
            .zip(INPUTS)
            .filter(|&(bit, (layer, ..))| {
                self.selected.wrapping_shr(bit) & 1 != 0 && fields.has(layer)
            })
            .flat_map(|(_, (_, field, len))| fields.get(field).iter().take(len));
        // For each set bit of the input, XOR in the 32 key bits that start at its position.
        input.zip(self.key.windows(5)).fold(0, |hash, (byte, key)| {
            let key = key
                .iter()
                .fold(0, |bits, &byte| (bits << 8) | u64::from(byte));
            (0..8)
                .filter(|&bit| byte.wrapping_shl(bit) & 0x80 != 0)
                .fold(hash, |hash, bit| hash ^ (key.wrapping_shl(bit) >> 8) as u32)
        })
    }
}
