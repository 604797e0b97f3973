// SPDX-License-Identifier: GPL-2.0

//! The largest message, between two endpoints whose memory is hollow.

use std::mem::take;

use super::notation::Line;
use crate::endpoint::{Config, Endpoint};
use crate::host::{Memory, Output};
use crate::packet::Packet;
use crate::roce::number::Mtu;
use crate::roce::opcode::Transport;
use crate::roce::work::Status;

const LEN: u64 = 1 << 31;

/// Moves 2 GiB from address 0 to address 0, and returns the receive's length if there is one.
///
/// One packet near the end is lost, so that the retransmission starts at a large offset.
fn transfer(verb: &str, mtu: Mtu) -> Option<u32> {
    let mut config = Config::new(Transport::Rc, 0xff_0000);
    config.attributes.mtu = mtu;
    let mut a = Endpoint::new(&config, Memory::Hollow);
    let mut b = Endpoint::new(&config.mirrored(), Memory::Hollow);
    let request = format!("post 1 {verb} len={LEN}");
    a.machine
        .sends
        .push_back(Line::new(&request).request(&config));
    b.machine.receives[0].push_back(Line::new(&format!("recv 2 len={LEN}")).receive());

    let step = u64::from(mtu.bytes());
    let mut lost = Some((LEN - 1000 * step).to_le_bytes());
    let (mut stored, mut received, mut completed) = (0u64, None, false);
    let mut carry = |outputs: Vec<Output>| -> Vec<Packet> {
        let mut packets = Vec::new();
        for output in outputs {
            match output {
                Output::Packet(packet) => {
                    if lost.take_if(|lost| packet.payload == *lost).is_none() {
                        packets.push(packet);
                    }
                }
                Output::Stored(address, source) => {
                    assert_eq!((address, &source[..]), (stored, &stored.to_le_bytes()[..]));
                    stored += step;
                }
                Output::Received(_, receive) => received = Some(receive.len),
                Output::Retired {
                    status: Status::Success,
                    ..
                } => completed = true,
                other => panic!("{other:?}"),
            }
        }
        packets
    };
    let mut responses = Vec::new();
    for _ in 0..LEN / step {
        a.run_sender(0, responses, 64);
        b.run_responder(0, carry(take(&mut a.machine.outputs)), 64);
        responses = carry(take(&mut b.machine.outputs));
        if !a.sender.is_busy() {
            break;
        }
    }
    assert_eq!((stored, completed, lost), (LEN, true, None));
    let next = config.psn.plus((LEN / step) as u32);
    assert_eq!(
        (a.sender.next_psn(), b.responder.expected_psn()),
        (next, next)
    );
    assert_eq!(b.responder.last_message_len(), received.unwrap_or(0));
    received
}

#[test]
fn a_send_of_2_gib() {
    assert_eq!(transfer("send", Mtu::B4096), Some(1 << 31));
}

#[test]
fn a_write_of_2_gib() {
    assert_eq!(transfer("write imm=1", Mtu::B4096), Some(1 << 31));
}

#[test]
fn a_read_of_half_the_psn_space() {
    assert_eq!(transfer("read", Mtu::B256), None);
}

#[test]
fn such_a_read_takes_only_the_psns_of_the_window() {
    super::play(
        super::RELIABLE,
        "post 1 send
         post 2 read len=2147483648
         post 3 send
         > SEND_ONLY 0 data=0+8
         > READ 1 at=0 len=4096
         < ACK 0
         = send 1 Success
         > READ 17 at=4096 len=4096",
    );
}
