// SPDX-License-Identifier: GPL-2.0

//! Properties of parsing and building that hold for every opcode.

use crate::random::Random;
use crate::roce::counter::Counter::DropMalformed;
use crate::roce::header::Header;
use crate::roce::number::{Psn, Qpn};
use crate::roce::opcode::{Opcode, Operation};

fn opcodes() -> impl Iterator<Item = &'static Opcode> {
    (0..=255).filter_map(Opcode::decode)
}

fn build(header: &Header) -> Vec<u8> {
    let mut bytes = vec![0xee; header.packet_len()];
    header.write(&mut bytes).unwrap();
    bytes
}

#[test]
fn whatever_parses_survives_a_round_trip() {
    let mut random = Random(0);
    for opcode in opcodes() {
        for _ in 0..500 {
            let payload_len = if opcode.operation.has_payload() {
                random.below(40) as usize
            } else {
                0
            };
            let (header_len, pad) = (usize::from(opcode.layout.len), (4 - payload_len % 4) % 4);
            let mut bytes = random.bytes(header_len + payload_len + pad + 4);
            let flags = (bytes[1] & 0xc0) | ((pad as u8) << 4);
            bytes[..4].copy_from_slice(&[opcode.code, flags, 0xff, 0xff]);

            let header = Header::parse(&bytes, bytes.len()).unwrap();
            assert_eq!(header.payload_len as usize, payload_len);
            assert_eq!(Header::parse(&bytes[..header_len], bytes.len()), Ok(header));
            let built = build(&header);
            assert_eq!(built.len(), bytes.len());
            assert_eq!(built[header_len + payload_len..][..pad], [0; 3][..pad]);
            assert_eq!(Header::parse(&built, built.len()), Ok(header));
        }
    }
}

#[test]
fn every_opcode_is_refused_at_every_truncated_length() {
    for opcode in opcodes() {
        let header = Header::new(opcode, Qpn::new(1), Psn::new(2));
        let mut bytes = build(&header);
        for len in 0..bytes.len() {
            assert_eq!(Header::parse(&bytes[..len], len), Err(DropMalformed));
            assert_eq!(header.write(&mut bytes[..len]), None);
        }
        for len in 0..header.len() {
            assert_eq!(
                Header::parse(&bytes[..len], bytes.len()),
                Err(DropMalformed)
            );
        }
    }
}

#[test]
fn only_some_operations_carry_a_payload() {
    use Operation::*;

    for opcode in opcodes() {
        let mut bytes = build(&Header::new(opcode, Qpn::new(1), Psn::new(2)));
        bytes.extend([0; 4]);
        let expected = match opcode.operation {
            Read | CompareSwap | FetchAdd | Flush | Ack | AtomicAck => Err(DropMalformed),
            _ => Ok(4),
        };
        assert_eq!(
            Header::parse(&bytes, bytes.len()).map(|h| h.payload_len),
            expected
        );
    }
}
