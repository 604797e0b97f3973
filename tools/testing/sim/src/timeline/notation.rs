// SPDX-License-Identifier: GPL-2.0

//! Between the lines of a script and the core's values. A field at its default is left out.

use std::sync::LazyLock;

use crate::endpoint::{Config, QKEY};
use crate::host::{Output, FIRST_SRQ, KEY};
use crate::packet::{flow, Packet};
use crate::random::Random;
use crate::roce::header::{Header, Reth, Syndrome};
use crate::roce::number::{Key, Qpn, SrqNumber};
use crate::roce::opcode::{ImmOrInv, Opcode, Operation};
use crate::roce::work::{LocalVerb, Receive, Received, Request, Status, Verb};

/// What memory holds at first. Any four bytes of it tell their address.
pub static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| Random(1).bytes(10_000));

/// Indexed by an opcode's low five bits.
const OPCODES: &str = "SEND_FIRST SEND_MIDDLE SEND_LAST SEND_LAST_IMM SEND_ONLY SEND_ONLY_IMM \
    WRITE_FIRST WRITE_MIDDLE WRITE_LAST WRITE_LAST_IMM WRITE_ONLY WRITE_ONLY_IMM READ \
    RESPONSE_FIRST RESPONSE_MIDDLE RESPONSE_LAST RESPONSE_ONLY ACK ATOMIC_ACK COMPARE_SWAP \
    FETCH_ADD - SEND_LAST_INV SEND_ONLY_INV - - - - FLUSH ATOMIC_WRITE";

const NAKS: [(&str, Syndrome); 5] = [
    ("nak=sequence", Syndrome::SequenceError),
    ("nak=invalid", Syndrome::InvalidRequest),
    ("nak=access", Syndrome::AccessError),
    ("nak=operation", Syndrome::OperationError),
    ("nak=reserved", Syndrome::Reserved),
];

pub struct Line<'a>(Vec<&'a str>);

impl<'a> Line<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.split(' ').collect())
    }

    pub fn word(&self, index: usize) -> &str {
        self.0[index]
    }

    pub fn number(&self, index: usize) -> u64 {
        self.0[index].parse().unwrap()
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.contains(&flag)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn field(&self, name: &str) -> Option<u64> {
        self.text(name).map(|value| value.parse().unwrap())
    }

    fn or(&self, name: &str, default: u32) -> u32 {
        self.field(name).map_or(default, |value| value as u32)
    }

    fn reth(&self) -> Reth {
        Reth {
            va: self.field("at").unwrap_or(0),
            rkey: Key(self.or("key", KEY.0)),
            len: self.or("len", 8),
        }
    }

    pub fn queue(&self) -> usize {
        (self.or("srq", FIRST_SRQ) - FIRST_SRQ) as usize
    }

    pub fn packet(&self, config: &Config) -> Packet {
        let low_bits = OPCODES.split(' ').position(|name| name == self.word(1));
        let transport = self.or("transport", config.attributes.transport as u32) as u8;
        let opcode = Opcode::decode((transport << 5) | low_bits.unwrap() as u8).unwrap();
        let psn = config.psn.plus(self.word(2).parse::<i32>().unwrap() as u32);
        let payload = match self.text("data").and_then(|data| data.split_once('+')) {
            Some((at, len)) => PATTERN[at.parse().unwrap()..][..len.parse().unwrap()].to_vec(),
            None => self
                .field("value")
                .map_or(Vec::new(), |value| value.to_le_bytes().to_vec()),
        };
        let nak = NAKS
            .iter()
            .find(|(name, _)| self.has(name))
            .map(|&(_, nak)| nak);
        let rnr = self.field("rnr").map(|timer| Syndrome::RnrNak(timer as u8));
        let header = Header {
            solicited: self.has("solicited"),
            ack_request: self.has("ask"),
            payload_len: payload.len() as u32,
            qkey: self.or("qkey", QKEY),
            source: Qpn::new(self.or("from", config.attributes.peer.get())),
            srq: SrqNumber::new(self.or("srq", FIRST_SRQ)),
            flush: self.or("flush", 1) as u8,
            reth: self.reth(),
            operand: self.field("operand").unwrap_or(0),
            compare: self.field("compare").unwrap_or(0),
            syndrome: nak.or(rnr).unwrap_or_default(),
            imm_or_rkey: self.or("imm", self.or("inv", 0)),
            ..Header::new(opcode, config.attributes.number, psn)
        };
        Packet { header, payload }
    }

    pub fn request(&self, config: &Config) -> (Request, u64) {
        let verb = match self.word(2) {
            "send" => Verb::Remote(Operation::Send),
            "write" => Verb::Remote(Operation::Write),
            "read" => Verb::Remote(Operation::Read),
            "compare_swap" => Verb::Remote(Operation::CompareSwap),
            "fetch_add" => Verb::Remote(Operation::FetchAdd),
            "flush" => Verb::Remote(Operation::Flush),
            "atomic_write" => Verb::Remote(Operation::AtomicWrite),
            "invalidate" => Verb::Local(LocalVerb::Invalidate),
            "register" => Verb::Local(LocalVerb::Register),
            "bind" => Verb::Local(LocalVerb::Bind),
            other => panic!("'{other}' is no verb"),
        };
        let request = Request {
            rendezvous: false,
            wr_id: self.number(1),
            verb,
            signaled: !self.has("unsignaled"),
            solicited: self.has("solicited"),
            fenced: self.has("fenced"),
            reth: self.reth(),
            imm_or_inv: match (self.field("imm"), self.field("inv")) {
                (Some(_), _) => ImmOrInv::Immediate,
                (_, Some(_)) => ImmOrInv::Invalidate,
                _ => ImmOrInv::None,
            },
            imm_or_rkey: self.or("imm", self.or("inv", 0)),
            operand: self.field("operand").unwrap_or(0),
            compare: self.field("compare").unwrap_or(0),
            flush: self.or("flush", 1) as u8,
            srq: SrqNumber::new(self.or("srq", FIRST_SRQ)),
            peer: Qpn::new(self.or("to", config.attributes.peer.get())),
            qkey: self.or("qkey", QKEY),
            defect: self.has("defective").then_some(Status::LocalOperation),
        };
        (request, self.field("buf").unwrap_or(0))
    }

    pub fn receive(&self) -> (Receive, u64) {
        let receive = Receive {
            wr_id: self.number(1),
            capacity: self.or("len", 1000),
            defect: self.has("defective").then_some(Status::LocalOperation),
        };
        (receive, self.field("buf").unwrap_or(0))
    }
}

struct Words(Vec<String>);

impl Words {
    fn add(&mut self, present: bool, word: impl Into<String>) {
        self.0.extend(present.then(|| word.into()));
    }

    fn unless(&mut self, name: &str, value: u32, default: u32) {
        self.add(value != default, format!("{name}={value}"));
    }

    fn imm_or_rkey(&mut self, kind: ImmOrInv, value: u32) {
        self.add(kind == ImmOrInv::Immediate, format!("imm={value}"));
        self.add(kind == ImmOrInv::Invalidate, format!("inv={value}"));
    }
}

pub fn describe(output: &Output, config: &Config) -> String {
    match output {
        Output::Packet(packet) => describe_packet(packet, config),
        Output::Stored(address, data) => format!("= store {address} {}", describe_data(data)),
        Output::Grh(address) => format!("= store {address} grh"),
        Output::Executed(wr_id) => format!("= execute {wr_id}"),
        Output::Invalidated(key) => format!("= invalidate {}", key.0),
        Output::Flushed {
            whole_region: true,
            reth,
        } => format!("= flush key={}", reth.rkey.0),
        Output::Flushed { reth, .. } => {
            format!("= flush at={} len={}", reth.va, reth.len)
        }
        Output::Retired {
            wr_id,
            status: Status::Success,
            signaled: false,
        } => format!("= free {wr_id}"),
        Output::Retired { wr_id, status, .. } => format!("= send {wr_id} {status:?}"),
        Output::Received(queue, received) => describe_received(*queue, received, config),
        Output::Entered(state) => format!("= state {state:?}"),
        Output::Raised(event) => format!("= event {event:?}"),
    }
}

fn describe_data(data: &[u8]) -> String {
    match PATTERN
        .windows(data.len())
        .position(|window| window == data)
    {
        Some(address) => format!("data={address}+{}", data.len()),
        None => format!("value={}", u64::from_le_bytes(data.try_into().unwrap())),
    }
}

fn describe_received(queue: usize, received: &Received, config: &Config) -> String {
    let mut words = Words(vec![format!(
        "= recv {} {:?}",
        received.wr_id, received.status
    )]);
    if received.status == Status::Success {
        words.add(received.operation == Operation::Write, "write");
        words.add(true, format!("len={}", received.len));
        words.imm_or_rkey(received.imm_or_inv, received.imm_or_rkey);
        words.add(received.solicited, "solicited");
        words.unless("from", received.source.get(), config.attributes.peer.get());
    }
    words.unless("srq", FIRST_SRQ + queue as u32, FIRST_SRQ);
    words.0.join(" ")
}

/// Shows what is on the wire, but for the ACK request: when to ask is the requester's choice.
fn describe_packet(packet: &Packet, config: &Config) -> String {
    let Packet { header, payload } = Packet::decode(&packet.encode(&flow(false), 0)).unwrap();
    let (opcode, layout, reth) = (header.opcode, header.opcode.layout, header.reth);
    assert_eq!(opcode.transport, config.attributes.transport);
    let name = OPCODES
        .split(' ')
        .nth(usize::from(opcode.code & 0x1f))
        .unwrap();
    let psn = ((header.psn.get().wrapping_sub(config.psn.get()) << 8) as i32) >> 8;

    let mut words = Words(vec![format!("> {name} {psn}")]);
    words.unless("to", header.destination.get(), config.attributes.peer.get());
    if layout.deth != 0 {
        assert_eq!(header.source, config.attributes.number);
        words.unless("qkey", header.qkey, QKEY);
    }
    if layout.xrceth != 0 {
        words.unless("srq", header.srq.get(), FIRST_SRQ);
    }
    words.add(layout.feth != 0, format!("flush={}", header.flush));
    if layout.reth != 0 || layout.atomic_eth != 0 {
        words.add(true, format!("at={}", reth.va));
        words.unless("key", reth.rkey.0, KEY.0);
        words.add(layout.reth != 0, format!("len={}", reth.len));
    }
    if let Syndrome::RnrNak(timer) = header.syndrome {
        words.add(true, format!("rnr={timer}"));
    }
    for (name, nak) in NAKS {
        words.add(header.syndrome == nak, name);
    }
    words.add(layout.aeth != 0, format!("msn={}", header.msn));
    words.add(header.operand != 0, format!("operand={}", header.operand));
    words.add(header.compare != 0, format!("compare={}", header.compare));
    words.imm_or_rkey(opcode.imm_or_inv, header.imm_or_rkey);
    if !payload.is_empty() {
        words.add(true, describe_data(&payload));
    }
    words.add(header.solicited, "solicited");
    words.0.join(" ")
}
