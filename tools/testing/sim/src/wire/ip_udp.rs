// SPDX-License-Identifier: GPL-2.0

//! The IP and UDP headers, and the GRH made from them.

use super::hex;
use crate::packet::flow;
use crate::random::Random;
use crate::roce::ip_udp::IpUdpHeader;

/// Around 16 bytes, with identification 0x1234 and no checksums.
const IPV4: &str = "45 6a 002c 1234 4000 11 11 0000 c0000201 c0000202 c123 12b7 0018 0000";
const IPV6: &str = "6 6a 12345 0018 11 11 20010db8000000000000000000000001
    20010db8000000000000000000000002 c123 12b7 0018 0000";

#[test]
fn a_flow_gives_these_bytes_and_back() {
    for (ipv4, bytes) in [(true, hex(IPV4)), (false, hex(IPV6))] {
        let flow = flow(ipv4);
        let mut ip_udp = IpUdpHeader::new(&flow);
        // An envelope is reused from packet to packet.
        ip_udp.set_packet(0xffff, 4095);
        ip_udp.set_packet(0x1234, 16);
        let mut written = vec![0xee; ip_udp.len()];
        ip_udp.write(&mut written);
        assert_eq!(written, bytes);

        let parsed = IpUdpHeader::parse(&bytes).unwrap();
        assert_eq!((parsed, parsed.is_ipv4()), (ip_udp, ipv4));
        assert_eq!(
            (parsed.source(), parsed.destination()),
            (flow.source, flow.destination)
        );
    }
    assert_eq!(IpUdpHeader::parse(&hex(IPV4)).unwrap().id(), 0x1234);
}

#[test]
fn options_and_truncation_are_refused() {
    for mut bytes in [hex(IPV4), hex(IPV6)] {
        let proper = bytes.len();
        bytes.resize(80, 0);
        for len in 0..=bytes.len() {
            assert_eq!(IpUdpHeader::parse(&bytes[..len]).is_some(), len == proper);
        }
    }
}

#[test]
fn the_grh_is_the_ip_header() {
    let grh = |text| IpUdpHeader::parse(&hex(text)).unwrap().grh();
    assert_eq!(grh(IPV6), hex(IPV6)[..40]);
    assert_eq!(grh(IPV4)[..20], [0; 20]);
    // The checksum is scapy's.
    assert_eq!(
        grh(IPV4)[20..],
        hex("456a002c 12344000 1111d31f c0000201 c0000202")
    );
}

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
