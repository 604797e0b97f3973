// SPDX-License-Identifier: GPL-2.0

//! The IP and UDP headers around a RoCEv2 packet (annex A17).
//!
//! The protocol needs them because the ICRC covers them, and because a UD receive gets the IP
//! header in place of a GRH.

/// The UDP destination port of RoCEv2.
pub(crate) const UDP_PORT: u16 = 4791;
/// The bytes at the start of a UD receive buffer that are reserved for the GRH.
pub(crate) const GRH_LEN: usize = 40;

/// These three lengths include the UDP header.
const IPV4_WORDS: usize = 7;
const IPV4_LEN: usize = IPV4_WORDS * 4;
const IPV6_LEN: usize = 48;
const PROTOCOL_UDP: u32 = 17;
const UDP_LEN: u16 = 8;
const DONT_FRAGMENT: u32 = 0x4000;
const LOW: u32 = 0x0000_ffff;
const HIGH: u32 = 0xffff_0000;

/// An IPv6 address, or an IPv4 address mapped into one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gid(u128);

impl Gid {
    pub(crate) const fn new(octets: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(octets))
    }

    pub(crate) const fn octets(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub(crate) const fn is_ipv4(self) -> bool {
        self.0 >> 32 == 0xffff
    }

    pub(crate) const fn is_multicast(self) -> bool {
        self.0 >> 120 == 0xff || self.0 >> 28 == 0xffffe
    }

    fn from_words(words: [u32; 4]) -> Self {
        Self(
            words
                .iter()
                .fold(0, |gid, &word| (gid << 32) | u128::from(word)),
        )
    }

    fn words(self) -> [u32; 4] {
        [96, 64, 32, 0].map(|shift| self.0.wrapping_shr(shift) as u32)
    }
}

/// The IP and UDP header fields that stay the same from packet to packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FlowKey {
    pub(crate) source: Gid,
    pub(crate) destination: Gid,
    pub(crate) label: u32,
    pub(crate) source_port: u16,
    pub(crate) hop_limit: u8,
    pub(crate) traffic_class: u8,
}

/// An IP header without options and a UDP header, as the values of their big-endian words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IpUdpHeader([u32; IPV6_LEN / 4]);

impl IpUdpHeader {
    /// The headers for `flow`. Their lengths are unset until [`Self::set_packet`].
    pub(crate) fn new(flow: &FlowKey) -> Self {
        let [s0, s1, s2, s3] = flow.source.words();
        let [d0, d1, d2, d3] = flow.destination.words();
        let ports = (u32::from(flow.source_port) << 16) | u32::from(UDP_PORT);
        let class = u32::from(flow.traffic_class);
        let hops = u32::from(flow.hop_limit);
        Self(if flow.destination.is_ipv4() {
            let first = 0x4500_0000 | (class << 16);
            let third = (hops << 24) | (PROTOCOL_UDP << 16);
            [first, DONT_FRAGMENT, third, s3, d3, ports, 0, 0, 0, 0, 0, 0]
        } else {
            let first = 0x6000_0000 | (class << 20) | (flow.label & 0x000f_ffff);
            [
                first,
                (PROTOCOL_UDP << 8) | hops,
                s0,
                s1,
                s2,
                s3,
                d0,
                d1,
                d2,
                d3,
                ports,
                0,
            ]
        })
    }

    /// Parses the headers of a datagram. RoCEv2 allows no IP options or extension headers.
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let ip_udp = Self(match bytes.len() {
            IPV4_LEN => read_words::<IPV4_LEN>(bytes.first_chunk()?),
            _ => read_words::<IPV6_LEN>(bytes.first_chunk()?),
        });
        (bytes.len() == ip_udp.len()).then_some(ip_udp)
    }

    pub(crate) fn is_ipv4(&self) -> bool {
        self.0[0] >> 28 == 4
    }

    pub(crate) fn len(&self) -> usize {
        if self.is_ipv4() {
            IPV4_LEN
        } else {
            IPV6_LEN
        }
    }

    pub(crate) fn source(&self) -> Gid {
        let [_, _, a, b, c, d, ..] = self.0;
        Gid::from_words(if self.is_ipv4() {
            [0, 0, LOW, b]
        } else {
            [a, b, c, d]
        })
    }

    pub(crate) fn destination(&self) -> Gid {
        let [_, _, _, _, ipv4, _, a, b, c, d, ..] = self.0;
        Gid::from_words(if self.is_ipv4() {
            [0, 0, LOW, ipv4]
        } else {
            [a, b, c, d]
        })
    }

    /// The IPv6 traffic class, or the IPv4 type of service.
    pub(crate) fn traffic_class(&self) -> u8 {
        self.0[0].wrapping_shr(if self.is_ipv4() { 16 } else { 20 }) as u8
    }

    /// Sets the ECN field to CE, as a congested switch does.
    pub(crate) fn mark_congested(&mut self) {
        self.0[0] |= if self.is_ipv4() { 3 << 16 } else { 3 << 20 };
    }

    /// The IPv4 identification. It means nothing for IPv6.
    pub(crate) fn id(&self) -> u16 {
        (self.0[1] >> 16) as u16
    }

    /// Sets the IPv4 identification, and the lengths for a UDP payload of `payload_len` bytes.
    pub(crate) fn set_packet(&mut self, id: u16, payload_len: usize) {
        let udp_len = (payload_len as u16).wrapping_add(UDP_LEN);
        let ipv4 = self.is_ipv4();
        let words = &mut self.0;
        if ipv4 {
            words[0] = (words[0] & HIGH) | u32::from(udp_len.wrapping_add(20));
            words[1] = (u32::from(id) << 16) | (words[1] & LOW);
            words[6] = u32::from(udp_len) << 16;
        } else {
            words[1] = (u32::from(udp_len) << 16) | (words[1] & LOW);
            words[11] = u32::from(udp_len) << 16;
        }
    }

    /// Writes the headers into `bytes`, with both checksums unset.
    pub(crate) fn write(&self, bytes: &mut [u8]) {
        write_words(&self.0, bytes);
    }

    /// Calls `visit` with each word, after setting the fields that may change in transit to ones.
    #[inline]
    pub(crate) fn visit_invariant(&self, mut visit: impl FnMut(u32)) {
        // IPv4: TOS, TTL and both checksums. IPv6: class, label, hop limit and the checksum.
        const IPV4: [u32; IPV4_WORDS] = [0x00ff_0000, 0, 0xff00_ffff, 0, 0, 0, LOW];
        const IPV6: [u32; IPV6_LEN / 4] = [0x0fff_ffff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0, LOW];
        let masked = |(word, mask): (&u32, &u32)| visit(word | mask);
        // A loop for each length, so that both are unrolled.
        if self.is_ipv4() {
            self.0.iter().zip(&IPV4).for_each(masked);
        } else {
            self.0.iter().zip(&IPV6).for_each(masked);
        }
    }

    /// What a UD receive buffer starts with: the IPv6 header, or 20 zeros and the IPv4 header.
    pub(crate) fn grh(&self) -> [u8; GRH_LEN] {
        let mut grh = [0; GRH_LEN];
        if self.is_ipv4() {
            // Consumers tell IPv4 from IPv6 by verifying this checksum, so compute it afresh.
            let [a, b, c, d, e, ..] = self.0;
            let fold = |sum: u32| (sum >> 16).wrapping_add(sum & LOW);
            let sum = [a, b, c & HIGH, d, e]
                .map(fold)
                .into_iter()
                .fold(0, u32::wrapping_add);
            let checked = (c & HIGH) | (!fold(fold(sum)) & LOW);
            write_words(&[0, 0, 0, 0, 0, a, b, checked, d, e], &mut grh);
        } else {
            self.write(&mut grh);
        }
        grh
    }
}

/// The length is a constant, so that the loop is unrolled and unused words are never read.
#[inline(always)]
fn read_words<const LEN: usize>(bytes: &[u8; LEN]) -> [u32; IPV6_LEN / 4] {
    let mut words = [0; IPV6_LEN / 4];
    for (word, chunk) in words.iter_mut().zip(bytes.chunks_exact(4)) {
        *word = chunk.try_into().map_or(0, u32::from_be_bytes);
    }
    words
}

fn write_words(words: &[u32], bytes: &mut [u8]) {
    for (word, chunk) in words.iter().zip(bytes.chunks_exact_mut(4)) {
        chunk.copy_from_slice(&word.to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::hex;
    use super::*;

    /// Around 16 bytes, with identification 0x1234 and no checksums.
    const IPV4: &str = "45 6a 002c 1234 4000 11 11 0000 c0000201 c0000202 c123 12b7 0018 0000";
    const IPV6: &str = "6 6a 12345 0018 11 11 20010db8000000000000000000000001
        20010db8000000000000000000000002 c123 12b7 0018 0000";

    #[test]
    fn a_flow_gives_these_bytes_and_back() {
        let (ipv4, ipv6) = (hex::<28>(IPV4), hex::<48>(IPV6));
        for (is_ipv4, network, bytes) in [
            (true, 0xffff_c000_0200, &ipv4[..]),
            (false, 0x2001_0db8 << 96, &ipv6[..]),
        ] {
            let flow = FlowKey {
                source: Gid(network + 1),
                destination: Gid(network + 2),
                label: 0x12345,
                source_port: 0xc123,
                hop_limit: 17,
                traffic_class: 0x6a,
            };
            let mut ip_udp = IpUdpHeader::new(&flow);
            // The headers are reused from packet to packet.
            ip_udp.set_packet(0xffff, 4095);
            ip_udp.set_packet(0x1234, 16);
            let written = &mut [0xee; 48][..ip_udp.len()];
            ip_udp.write(written);
            assert_eq!(written, bytes);

            let parsed = IpUdpHeader::parse(bytes).unwrap();
            assert_eq!((parsed, parsed.is_ipv4()), (ip_udp, is_ipv4));
            assert_eq!(
                (parsed.source(), parsed.destination()),
                (flow.source, flow.destination)
            );
        }
        assert_eq!(IpUdpHeader::parse(&ipv4).unwrap().id(), 0x1234);
    }

    #[test]
    fn options_and_truncation_are_refused() {
        for proper in [&hex::<28>(IPV4)[..], &hex::<48>(IPV6)] {
            let mut bytes = [0; 80];
            bytes[..proper.len()].copy_from_slice(proper);
            for len in 0..=bytes.len() {
                assert_eq!(
                    IpUdpHeader::parse(&bytes[..len]).is_some(),
                    len == proper.len()
                );
            }
        }
    }

    #[test]
    fn the_grh_is_the_ip_header() {
        let grh = |bytes: &[u8]| IpUdpHeader::parse(bytes).unwrap().grh();
        let (ipv4, ipv6) = (hex::<28>(IPV4), hex::<48>(IPV6));
        assert_eq!(grh(&ipv6), ipv6[..40]);
        assert_eq!(grh(&ipv4)[..20], [0; 20]);
        // The checksum is scapy's.
        assert_eq!(
            grh(&ipv4)[20..],
            hex::<20>("456a002c 12344000 1111d31f c0000201 c0000202")
        );
    }
}
