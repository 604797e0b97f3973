// SPDX-License-Identifier: GPL-2.0

//! The fields of Ethernet frames, and their hash.

use super::hex;
use crate::roce::frame::{Fields, Layer, MAX_HEADERS_LEN};
use crate::roce::rss::Toeplitz;

const ADDRESSES: u8 = 0x0f;
const EVERYTHING: u8 = 0xff;

fn frame(after_macs: &str) -> Vec<u8> {
    hex(&format!("020000000001 020000000002 {after_macs}"))
}

/// The key and the hashes are from Microsoft's "Verifying the RSS Hash Calculation".
#[test]
fn toeplitz_gives_the_published_hashes() {
    let key = "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa";
    let key = hex(key).try_into().unwrap();
    let ipv4 = frame("0800 45000028 00004000 40060000 420995bb a18e6450 0aea 06e6");
    let ipv6 = frame(
        "86dd 60000000 0014 06 40 3ffe250102001fff0000000000000007
         3ffe2501020000030000000000000001 0aea 06e6",
    );
    for (frame, selected, hash) in [
        (&ipv4, ADDRESSES, 0x323e_8fc2),
        (&ipv4, EVERYTHING, 0x51cc_c178),
        (&ipv6, ADDRESSES, 0x2cc1_8cd5),
        (&ipv6, EVERYTHING, 0x4020_7d3d),
    ] {
        assert_eq!(Toeplitz { key, selected }.hash(&Fields::parse(frame)), hash);
    }
}

#[test]
fn the_longest_headers_give_each_layer_once_it_is_whole() {
    let options = "01".repeat(40);
    let frame = frame(&format!(
        "88a8 0001 8100 0002 0800 4f000050 00000000 40110000 01020304 05060708 {options} 0001 0002"
    ));
    assert_eq!(frame.len(), MAX_HEADERS_LEN);
    let ends = [
        (Layer::Ethernet, 14),
        (Layer::Vlan, 18),
        (Layer::Ipv4, 42),
        (Layer::Udp, 86),
    ];
    for len in 0..=frame.len() {
        let fields = Fields::parse(&frame[..len]);
        for (layer, end) in ends {
            assert_eq!(fields.has(layer), len >= end, "{layer:?} in {len} bytes");
        }
    }
}
