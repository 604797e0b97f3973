// SPDX-License-Identifier: GPL-2.0

//! PSNs, identifiers, MTUs and timer codes.

use crate::random::Random;
use crate::roce::number::{Key, Mtu, Psn, Qpn, SrqNumber};
use crate::roce::time::{ack_timeout, rnr_delay};

#[test]
fn psn_arithmetic_is_modulo_2_to_the_24() {
    const SPACE: u64 = 1 << 24;
    let mut random = Random(0);
    let mut values = vec![
        0,
        1,
        0x7f_ffff,
        0x80_0000,
        0x80_0001,
        0xff_ffff,
        1 << 24,
        !0,
    ];
    values.extend((0..300).map(|_| random.word()));
    for &start in &values {
        let psn = Psn::new(start);
        assert_eq!(psn.previous().plus(1), psn);
        for &steps in &values {
            let (later, distance) = (psn.plus(steps), u64::from(steps) % SPACE);
            assert_eq!(
                u64::from(later.get()),
                (u64::from(start) + distance) % SPACE
            );
            assert_eq!(u64::from(later.since(psn)), distance);
            assert_eq!(psn.is_behind(later), (1..=SPACE / 2).contains(&distance));
        }
    }
}

#[test]
fn identifiers_have_24_bits() {
    assert_eq!(Qpn::checked(0xff_ffff).map(Qpn::get), Some(0xff_ffff));
    assert_eq!(Qpn::checked(1 << 24), None);
    assert_eq!(SrqNumber::checked(1 << 24), None);
    assert_eq!(SrqNumber::new(0x1234_5678).get(), 0x34_5678);
    assert_eq!(Key::new(0x12_3456, 0x78), Key(0x1234_5678));
    assert_eq!(Key(0x1234_5678).index(), 0x12_3456);
}

#[test]
fn an_mtu_counts_packets() {
    for (code, bytes) in [(1, 256), (2, 512), (3, 1024), (4, 2048), (5, 4096)] {
        let mtu = Mtu::from_code(code).unwrap();
        assert_eq!(mtu.bytes(), bytes);
        for len in (0..9000).chain([1 << 31, u32::MAX]) {
            assert_eq!(mtu.packets(len), len.div_ceil(bytes).max(1));
        }
    }
    assert_eq!([0, 6].map(Mtu::from_code), [None, None]);
}

#[test]
fn rnr_codes_follow_the_table() {
    // `enum ib_rnr_timeout`, in microseconds.
    let table: [u64; 32] = [
        655_360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1_280, 1_920, 2_560,
        3_840, 5_120, 7_680, 10_240, 15_360, 20_480, 30_720, 40_960, 61_440, 81_920, 122_880,
        163_840, 245_760, 327_680, 491_520,
    ];
    for (code, microseconds) in (0..).zip(table) {
        assert_eq!(rnr_delay(code), microseconds * 1000, "code {code}");
    }
}

#[test]
fn ack_timeouts_double_from_8_microseconds() {
    assert_eq!(ack_timeout(0), None);
    assert_eq!(ack_timeout(1), Some(8_192));
    assert_eq!(ack_timeout(31), Some(8_796_093_022_208));
    for code in 2..=31 {
        assert_eq!(
            ack_timeout(code),
            ack_timeout(code - 1).map(|time| 2 * time)
        );
    }
}
