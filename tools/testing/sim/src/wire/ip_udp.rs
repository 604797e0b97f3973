// SPDX-License-Identifier: GPL-2.0

//! The GRH that is made from an IPv4 header.

use crate::random::Random;
use crate::roce::ip_udp::IpUdpHeader;

#[test]
fn an_ipv4_grh_has_a_valid_checksum_whatever_came_in() {
    let mut random = Random(0);
    for _ in 0..200_000 {
        let mut bytes = random.bytes(28);
        bytes[0] = 0x45;
        let grh = IpUdpHeader::parse(&bytes).unwrap().grh();
        let words = grh
            .chunks(2)
            .map(|word| u32::from(word[0]) * 256 + u32::from(word[1]));
        assert_eq!(words.sum::<u32>() % 0xffff, 0);
    }
}
