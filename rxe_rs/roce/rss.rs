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

#[cfg(test)]
mod tests {
    use super::super::tests::hex;
    use super::*;

    const ADDRESSES: u8 = 0x0f;
    const EVERYTHING: u8 = 0xff;

    /// The key and the hashes are from Microsoft's "Verifying the RSS Hash Calculation".
    #[test]
    fn toeplitz_gives_the_published_hashes() {
        let key = hex("6d5a56da255b0ec24167253d43a38fb0d0ca2bcb
             ae7b30b477cb2da38030f20c6a42b73bbeac01fa");
        let ipv4 = Fields::parse(&hex::<38>(
            "020000000001 020000000002 0800
             45000028 00004000 40060000 420995bb a18e6450 0aea 06e6",
        ));
        let ipv6 = Fields::parse(&hex::<58>(
            "020000000001 020000000002 86dd 60000000 0014 06 40
             3ffe250102001fff0000000000000007 3ffe2501020000030000000000000001 0aea 06e6",
        ));
        for (fields, selected, hash) in [
            (&ipv4, ADDRESSES, 0x323e_8fc2),
            (&ipv4, EVERYTHING, 0x51cc_c178),
            (&ipv6, ADDRESSES, 0x2cc1_8cd5),
            (&ipv6, EVERYTHING, 0x4020_7d3d),
            // Only the IPv6 addresses and the UDP ports, which this frame lacks.
            (&ipv4, 0xcc, 0),
        ] {
            assert_eq!(Toeplitz { key, selected }.hash(fields), hash);
        }
    }
}
