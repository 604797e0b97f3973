// SPDX-License-Identifier: GPL-2.0

//! Random work requests, and the layout of the memory that they use.

use crate::endpoint::QKEY;
use crate::host::{FIRST_SRQ, KEY, PRIVATE_KEY, QUEUES};
use crate::random::Random;
use crate::roce::header::Reth;
use crate::roce::number::{Key, SrqNumber};
use crate::roce::opcode::{ImmOrInv, Operation, Transport};
use crate::roce::qp::Attributes;
use crate::roce::work::{LocalVerb, Request, Verb};

pub const MAX_LEN: u32 = 20_000;
const AREA: u64 = 0x8000;
/// Never written: what SENDs and WRITEs carry.
const SOURCE: u64 = 0;
/// What the peer writes and reads. Its requests overlap, so their order shows.
pub const ARENA: u64 = AREA;
/// Where replies go.
const LANDING: u64 = 2 * AREA;
/// Where received messages go.
pub const INBOX: u64 = 3 * AREA;
pub const MEMORY_LEN: usize = 4 * AREA as usize;
/// The selectivity level of a FLUSH.
pub const WHOLE_REGION: u8 = 0x10;

/// Returns a request and the address of its buffer.
pub fn request(wr_id: u64, attributes: &Attributes, random: &mut Random) -> (Request, u64) {
    use Operation::*;

    let operations: &[Operation] = match attributes.transport {
        Transport::Ud => &[Send],
        Transport::Uc => &[Send, Write],
        Transport::Xrc => &[Send, Send, Write, Write, Read, Read, CompareSwap, FetchAdd],
        _ => &[
            Send,
            Send,
            Write,
            Write,
            Read,
            Read,
            CompareSwap,
            FetchAdd,
            Flush,
            AtomicWrite,
        ],
    };
    let operation = random.pick(operations);
    let datagram = attributes.transport == Transport::Ud;
    let mtu = u64::from(attributes.mtu.bytes());
    let len = match random.below(10) {
        _ if matches!(operation, CompareSwap | FetchAdd | AtomicWrite) => 8,
        0..=3 => random.below(9),
        4..=6 => mtu * (1 + random.below(3)) + random.below(3) - 1,
        7..=8 => random.below(4 * mtu),
        _ => random.below(MAX_LEN.into()),
    };
    let queue = match attributes.transport {
        Transport::Xrc => random.below(QUEUES as u64) as u32,
        _ => 0,
    };
    let spread = random.pick(&[4, 1024]);
    let mut request = Request {
        wr_id,
        verb: Verb::Remote(operation),
        signaled: random.percent(50),
        solicited: random.percent(20),
        fenced: random.percent(5),
        reth: Reth {
            va: ARENA + 8 * random.below(spread),
            rkey: if queue == 0 { PRIVATE_KEY } else { KEY },
            len: if datagram { len.min(mtu) } else { len } as u32,
        },
        operand: random.long(),
        compare: random.long(),
        flush: random.pick(&[1, 2, 3]) | random.pick(&[0, WHOLE_REGION]),
        srq: SrqNumber::new(FIRST_SRQ + queue),
        peer: attributes.peer,
        qkey: QKEY,
        ..Request::default()
    };
    if !datagram && random.percent(5) {
        request.verb = Verb::Local(random.pick(&[
            LocalVerb::Invalidate,
            LocalVerb::Register,
            LocalVerb::Bind,
        ]));
    } else if matches!(operation, Send | Write) && random.percent(40) {
        (request.imm_or_inv, request.imm_or_rkey) = (ImmOrInv::Immediate, random.word());
    } else if operation == Send && attributes.transport.is_reliable() && random.percent(20) {
        let key = Key::new(1 + wr_id as u32, 0);
        (request.imm_or_inv, request.imm_or_rkey) = (ImmOrInv::Invalidate, key.0);
    }
    let area = match operation {
        Send | Write | AtomicWrite => SOURCE,
        _ => LANDING,
    };
    (request, area + random.below(4096))
}
