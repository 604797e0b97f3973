// SPDX-License-Identifier: GPL-2.0

//! Explicit congestion notification (annex A17.9.3): a QP answers packets that a switch has marked
//! CE with a congestion notification packet (CNP), on which its peer slows down.

use super::counter::Counter;
use super::header::Header;
use super::number::{Psn, Qpn};
use super::opcode::{Opcode, Transport};
use super::qp::Host;
use super::time::Nanos;

/// The ECN field of a traffic class, and two of its values (RFC 3168).
const ECN_BITS: u8 = 0b11;
const ECT_0: u8 = 0b10;
const CE: u8 = 0b11;

const CNP_OPCODE: u8 = 0x81;
/// The reserved bytes after the BTH, which are zero.
pub(crate) const CNP_PAYLOAD_LEN: u32 = 16;
/// A QP sends at most one CNP in this time, as DCQCN has it.
const CNP_PERIOD: u32 = 50_000;

pub(crate) fn is_marked(traffic_class: u8) -> bool {
    traffic_class & ECN_BITS == CE
}

/// The traffic class to send with. It is ECT if it says so itself, or `by_default`.
///
/// Only a switch may set CE. From a sender, it would keep that sender at its lowest rate.
pub(crate) fn sent_class(traffic_class: u8, by_default: bool) -> u8 {
    if is_marked(traffic_class) || (by_default && traffic_class & ECN_BITS == 0) {
        (traffic_class & !ECN_BITS) | ECT_0
    } else {
        traffic_class
    }
}

/// The header of a CNP for the QP `peer`. Its payload is all zeros.
pub(crate) fn cnp(peer: Qpn) -> Option<Header> {
    let mut header = Header::new(Opcode::decode(CNP_OPCODE)?, peer, Psn::default());
    header.payload_len = CNP_PAYLOAD_LEN;
    Some(header)
}

/// Counts a CNP that a QP has received, and returns whether the QP is to slow down.
pub(super) fn accept_cnp(transport: Transport, host: &mut impl Host) -> bool {
    // One receiver must not slow what a UD QP sends to all the others.
    let accepted = transport != Transport::Ud && host.state().receives();
    host.count(Counter::ReceivedCnp);
    host.count(match accepted {
        true => Counter::HandledCnp,
        false => Counter::IgnoredCnp,
    });
    accepted
}

/// Whether a QP may send a CNP, given the low bits of the time of its last.
pub(crate) fn may_notify(now: Nanos, last: u32) -> bool {
    // The other half of the QP may have read the clock a little later.
    ((now as u32).wrapping_sub(last) as i32).unsigned_abs() >= CNP_PERIOD
}

#[cfg(test)]
mod tests {
    use super::super::tests::hex;
    use super::*;

    #[test]
    fn packets_are_ect_only_on_request_and_never_ce() {
        let classes = [0x68, 0x69, 0x6a, 0x6b];
        assert_eq!(
            classes.map(|class| sent_class(class, false)),
            [0x68, 0x69, 0x6a, 0x6a]
        );
        assert_eq!(
            classes.map(|class| sent_class(class, true)),
            [0x6a, 0x69, 0x6a, 0x6a]
        );
        assert_eq!(classes.map(is_marked), [false, false, false, true]);
    }

    #[test]
    fn a_cnp_has_becn_set_and_16_bytes_after_its_bth() {
        let (header, mut packet) = (cnp(Qpn::new(0x123456)).unwrap(), [0xee; 32]);
        assert_eq!(header.packet_len(), packet.len());
        assert_eq!(header.write(&mut packet).unwrap().len(), 16);
        assert_eq!(packet[..12], hex::<12>("8100ffff 40123456 00000000"));
    }

    #[test]
    fn cnps_are_50_microseconds_apart() {
        for last in [0u64, 7 << 32, (1 << 32) - 10_000] {
            let after = |time| may_notify(last + time, last as u32);
            assert_eq!([0, 49_999, 50_000].map(after), [false, false, true]);
        }
        assert!(!may_notify(1000, 2000));
    }
}
