// SPDX-License-Identifier: GPL-2.0

//! The bytes of every opcode, written out from the layouts in chapter 9 of the specification.

use super::hex;
use crate::roce::header::{Header, Recipient, Reth};
use crate::roce::number::{Key, Psn, Qpn, SrqNumber};
use crate::roce::opcode::ImmOrInv::{self, Immediate, Invalidate, None as Plain};
use crate::roce::opcode::Operation::{self, *};
use crate::roce::opcode::Position::{self, *};
use crate::roce::opcode::{Opcode, Transport};

/// After the opcode: solicited, migrated, no pad, version 0; P_Key; QP; ACK request and PSN.
const BTH: &str = "c0 ffff 00 010203 80 040506";
/// Q_Key, source QP.
const DETH: &str = "11121314 00 151617";
const XRCETH: &str = "00 212223";
/// Selectivity level 1, placement type 2.
const FETH: &str = "000000 12";
/// Address, R_Key, length.
const RETH: &str = "3132333435363738 41424344 51525354";
/// Address, R_Key, swap or add data, compare data.
const ATOMIC_ETH: &str = "3132333435363738 41424344 6162636465666768 7172737475767778";
/// An ACK without a credit count, MSN.
const AETH: &str = "1f 818283";
const ATOMIC_ACK_ETH: &str = "6162636465666768";
const IMMDT: &str = "91929394";
const IETH: &str = "a1a2a3a4";
const DATA: &str = "d0d1d2d3d4d5d6d7";

/// An opcode, its meaning, and what lies between its BTH and its ICRC.
type Vector = (u8, Operation, Position, ImmOrInv, &'static [&'static str]);

const RC: [Vector; 25] = [
    (0x00, Send, First, Plain, &[DATA]),
    (0x01, Send, Middle, Plain, &[DATA]),
    (0x02, Send, Last, Plain, &[DATA]),
    (0x03, Send, Last, Immediate, &[IMMDT, DATA]),
    (0x04, Send, Only, Plain, &[DATA]),
    (0x05, Send, Only, Immediate, &[IMMDT, DATA]),
    (0x06, Write, First, Plain, &[RETH, DATA]),
    (0x07, Write, Middle, Plain, &[DATA]),
    (0x08, Write, Last, Plain, &[DATA]),
    (0x09, Write, Last, Immediate, &[IMMDT, DATA]),
    (0x0a, Write, Only, Plain, &[RETH, DATA]),
    (0x0b, Write, Only, Immediate, &[RETH, IMMDT, DATA]),
    (0x0c, Read, Only, Plain, &[RETH]),
    (0x0d, ReadResponse, First, Plain, &[AETH, DATA]),
    (0x0e, ReadResponse, Middle, Plain, &[DATA]),
    (0x0f, ReadResponse, Last, Plain, &[AETH, DATA]),
    (0x10, ReadResponse, Only, Plain, &[AETH, DATA]),
    (0x11, Ack, Only, Plain, &[AETH]),
    (0x12, AtomicAck, Only, Plain, &[AETH, ATOMIC_ACK_ETH]),
    (0x13, CompareSwap, Only, Plain, &[ATOMIC_ETH]),
    (0x14, FetchAdd, Only, Plain, &[ATOMIC_ETH]),
    (0x16, Send, Last, Invalidate, &[IETH, DATA]),
    (0x17, Send, Only, Invalidate, &[IETH, DATA]),
    (0x1c, Flush, Only, Plain, &[FETH, RETH]),
    (0x1d, AtomicWrite, Only, Plain, &[RETH, DATA]),
];

const UC: [Vector; 12] = [
    (0x20, Send, First, Plain, &[DATA]),
    (0x21, Send, Middle, Plain, &[DATA]),
    (0x22, Send, Last, Plain, &[DATA]),
    (0x23, Send, Last, Immediate, &[IMMDT, DATA]),
    (0x24, Send, Only, Plain, &[DATA]),
    (0x25, Send, Only, Immediate, &[IMMDT, DATA]),
    (0x26, Write, First, Plain, &[RETH, DATA]),
    (0x27, Write, Middle, Plain, &[DATA]),
    (0x28, Write, Last, Plain, &[DATA]),
    (0x29, Write, Last, Immediate, &[IMMDT, DATA]),
    (0x2a, Write, Only, Plain, &[RETH, DATA]),
    (0x2b, Write, Only, Immediate, &[RETH, IMMDT, DATA]),
];

const UD: [Vector; 2] = [
    (0x64, Send, Only, Plain, &[DETH, DATA]),
    (0x65, Send, Only, Immediate, &[DETH, IMMDT, DATA]),
];

const XRC: [Vector; 23] = [
    (0xa0, Send, First, Plain, &[XRCETH, DATA]),
    (0xa1, Send, Middle, Plain, &[XRCETH, DATA]),
    (0xa2, Send, Last, Plain, &[XRCETH, DATA]),
    (0xa3, Send, Last, Immediate, &[XRCETH, IMMDT, DATA]),
    (0xa4, Send, Only, Plain, &[XRCETH, DATA]),
    (0xa5, Send, Only, Immediate, &[XRCETH, IMMDT, DATA]),
    (0xa6, Write, First, Plain, &[XRCETH, RETH, DATA]),
    (0xa7, Write, Middle, Plain, &[XRCETH, DATA]),
    (0xa8, Write, Last, Plain, &[XRCETH, DATA]),
    (0xa9, Write, Last, Immediate, &[XRCETH, IMMDT, DATA]),
    (0xaa, Write, Only, Plain, &[XRCETH, RETH, DATA]),
    (0xab, Write, Only, Immediate, &[XRCETH, RETH, IMMDT, DATA]),
    (0xac, Read, Only, Plain, &[XRCETH, RETH]),
    (0xad, ReadResponse, First, Plain, &[AETH, DATA]),
    (0xae, ReadResponse, Middle, Plain, &[DATA]),
    (0xaf, ReadResponse, Last, Plain, &[AETH, DATA]),
    (0xb0, ReadResponse, Only, Plain, &[AETH, DATA]),
    (0xb1, Ack, Only, Plain, &[AETH]),
    (0xb2, AtomicAck, Only, Plain, &[AETH, ATOMIC_ACK_ETH]),
    (0xb3, CompareSwap, Only, Plain, &[XRCETH, ATOMIC_ETH]),
    (0xb4, FetchAdd, Only, Plain, &[XRCETH, ATOMIC_ETH]),
    (0xb6, Send, Last, Invalidate, &[XRCETH, IETH, DATA]),
    (0xb7, Send, Only, Invalidate, &[XRCETH, IETH, DATA]),
];

/// The header whose fields are the values in `parts`.
fn header(opcode: &'static Opcode, parts: &[&str]) -> Header {
    let mut header = Header::new(opcode, Qpn::new(0x01_0203), Psn::new(0x04_0506));
    (header.solicited, header.ack_request) = (true, true);
    let reth = |len| Reth {
        va: 0x3132_3334_3536_3738,
        rkey: Key(0x4142_4344),
        len,
    };
    for &part in parts {
        match part {
            DETH => (header.qkey, header.source) = (0x1112_1314, Qpn::new(0x15_1617)),
            XRCETH => header.srq = SrqNumber::new(0x21_2223),
            FETH => header.flush = 0x12,
            RETH => header.reth = reth(0x5152_5354),
            ATOMIC_ETH => {
                header.reth = reth(8);
                (header.operand, header.compare) = (0x6162_6364_6566_6768, 0x7172_7374_7576_7778);
            }
            AETH => header.msn = 0x81_8283,
            ATOMIC_ACK_ETH => header.operand = 0x6162_6364_6566_6768,
            IMMDT => header.imm_or_rkey = 0x9192_9394,
            IETH => header.imm_or_rkey = 0xa1a2_a3a4,
            DATA => header.payload_len = 8,
            _ => unreachable!(),
        }
    }
    header
}

fn check(transport: Transport, vectors: &[Vector]) {
    for &(code, operation, position, imm_or_inv, parts) in vectors {
        let opcode = Opcode::decode(code).unwrap();
        assert_eq!(
            (
                opcode.transport,
                opcode.operation,
                opcode.position,
                opcode.imm_or_inv
            ),
            (transport, operation, position, imm_or_inv)
        );
        assert_eq!(
            Opcode::find(transport, operation, position, imm_or_inv),
            Some(opcode)
        );

        let bytes = hex(&format!("{code:02x} {BTH} {} 00000000", parts.concat()));
        let header = header(opcode, parts);
        assert_eq!(Header::parse(&bytes, bytes.len()), Ok(header));
        let mut written = vec![0xee; header.packet_len()];
        let payload = header.write(&mut written).unwrap();
        payload.copy_from_slice(&hex(DATA)[..payload.len()]);
        assert_eq!(written, bytes, "opcode {code:#x}");

        let is_response = (0x0d..=0x12).contains(&(code & 0x1f));
        assert_eq!(
            Header::route(*bytes.first_chunk().unwrap()),
            (
                header.destination,
                if is_response {
                    Recipient::Completer
                } else {
                    Recipient::Responder
                }
            )
        );
    }
}

#[test]
fn rc() {
    check(Transport::Rc, &RC);
}

#[test]
fn uc() {
    check(Transport::Uc, &UC);
}

#[test]
fn ud() {
    check(Transport::Ud, &UD);
}

#[test]
fn xrc() {
    check(Transport::Xrc, &XRC);
}

#[test]
fn the_only_other_opcodes_are_congestion_notifications() {
    let listed = [&RC[..], &UC, &UD, &XRC].concat();
    let others: Vec<_> = (0..=255)
        .filter(|&code| listed.iter().all(|vector| vector.0 != code))
        .filter_map(Opcode::decode)
        .map(|opcode| (opcode.code, opcode.transport, opcode.operation))
        .collect();
    assert_eq!(
        others,
        [0x80, 0x81].map(|code| (code, Transport::Cnp, Congestion))
    );
}

#[test]
fn a_transport_finds_only_the_meanings_that_it_has() {
    for (transport, vectors) in [
        (Transport::Uc, &UC[..]),
        (Transport::Ud, &UD),
        (Transport::Xrc, &XRC),
    ] {
        let found = RC
            .iter()
            .filter_map(|v| Opcode::find(transport, v.1, v.2, v.3));
        assert!(found
            .map(|opcode| opcode.code)
            .eq(vectors.iter().map(|v| v.0)));
    }
    assert_eq!(Opcode::find(Transport::Rc, Send, First, Immediate), None);
    assert_eq!(Opcode::find(Transport::Rc, Read, Middle, Plain), None);
}
