// SPDX-License-Identifier: GPL-2.0

//! PSNs, QP and SRQ numbers, memory keys and MTUs, each as a type of its own.

const MASK_24: u32 = 0x00ff_ffff;

/// A packet sequence number. It wraps at 24 bits, so it has distances but no order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Psn(u32);

impl Psn {
    /// Keeps the low 24 bits of `value`.
    pub(crate) const fn new(value: u32) -> Self {
        Self(value & MASK_24)
    }

    pub(crate) const fn get(self) -> u32 {
        self.0
    }

    pub(crate) const fn plus(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_add(packets))
    }

    pub(crate) const fn previous(self) -> Self {
        self.plus(MASK_24)
    }

    /// The number of steps forward from `earlier` to `self`.
    pub(crate) const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0) & MASK_24
    }

    /// Whether `self` is in the duplicate region: the 2^23 PSNs before `expected` (9.7.1).
    pub(crate) const fn is_behind(self, expected: Self) -> bool {
        self.since(expected) >= 1 << 23
    }
}

macro_rules! identifier_24 {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct $name(u32);

        impl $name {
            /// Keeps the low 24 bits of `value`.
            pub(crate) const fn new(value: u32) -> Self {
                Self(value & MASK_24)
            }

            /// Refuses a value of more than 24 bits.
            pub(crate) fn checked(value: u32) -> Option<Self> {
                (value <= MASK_24).then_some(Self(value))
            }

            pub(crate) const fn get(self) -> u32 {
                self.0
            }
        }
    };
}

identifier_24! {
    /// A queue pair number.
    Qpn
}

identifier_24! {
    /// The number by which an XRC request names a shared receive queue.
    SrqNumber
}

impl Qpn {
    /// The general services QP, which carries connection management.
    pub(crate) const GSI: Self = Self(1);
    /// The destination of a datagram to a multicast group.
    pub(crate) const MULTICAST: Self = Self(MASK_24);
}

/// An lkey or rkey: a 24-bit index, and a low byte that changes when the index is reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Key(pub(crate) u32);

impl Key {
    pub(crate) const fn new(index: u32, variant: u8) -> Self {
        Self((index << 8) | variant as u32)
    }

    pub(crate) const fn index(self) -> u32 {
        self.0 >> 8
    }
}

/// The largest message, in bytes.
pub(crate) const MAX_MESSAGE: u32 = 1 << 31;

/// A path MTU: the most payload that one packet carries. The values are those of `enum ib_mtu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mtu {
    #[default]
    B256 = 1,
    B512,
    B1024,
    B2048,
    B4096,
}

impl Mtu {
    pub(crate) const ALL: [Self; 5] = [
        Self::B256,
        Self::B512,
        Self::B1024,
        Self::B2048,
        Self::B4096,
    ];

    pub(crate) fn from_code(code: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&mtu| mtu as u32 == code)
    }

    pub(crate) const fn bytes(self) -> u32 {
        128 << self as u32
    }

    /// How many packets carry a message of `len` bytes. An empty message takes one.
    pub(crate) const fn packets(self, len: u32) -> u32 {
        (len.saturating_sub(1) >> self.bytes().trailing_zeros()).wrapping_add(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn psn_arithmetic_is_modulo_2_to_the_24() {
        const SPACE: u64 = 1 << 24;
        let edges = [
            0,
            1,
            0x7f_ffff,
            0x80_0000,
            0x80_0001,
            0xff_ffff,
            1 << 24,
            !0,
        ];
        let scattered = (1..=300u32).map(|n| n.wrapping_mul(0x9e37_79b9));
        let values = edges.into_iter().chain(scattered);
        for start in values.clone() {
            let psn = Psn::new(start);
            assert_eq!(psn.previous().plus(1), psn);
            for steps in values.clone() {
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
}
