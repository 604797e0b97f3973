// SPDX-License-Identifier: GPL-2.0

//! Parses and builds the transport headers of a packet: the BTH and the extended headers.
//!
//! The opcode table says which headers a packet has, and where.

use super::counter::Counter;
use super::icrc::ICRC_LEN;
use super::number::{Key, Psn, Qpn, SrqNumber};
use super::opcode::{Opcode, Operation, BTH_LEN};

/// The only partition: the default one, with full membership.
pub(crate) const DEFAULT_PKEY: u16 = 0xffff;
const PKEY_FULL_MEMBER: u16 = 0x8000;

const SOLICITED: u8 = 0x80;
/// The MigReq bit. It is set, because no alternate path is ever armed.
const MIGRATED: u8 = 0x40;
const VERSION: u8 = 0x0f;
const BECN: u32 = 1 << 30;
const ACK_REQUEST: u32 = 1 << 31;

/// A range of the responder's memory, as an RDMA extended transport header (RETH) names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reth {
    pub(crate) va: u64,
    pub(crate) rkey: Key,
    pub(crate) len: u32,
}

impl Reth {
    /// What is left after the first `bytes`.
    pub(crate) fn skip(self, bytes: u32) -> Self {
        Self {
            va: self.va.wrapping_add(bytes.into()),
            rkey: self.rkey,
            len: self.len.saturating_sub(bytes),
        }
    }
}

/// The syndrome of an AETH: an ACK, or the kind of NAK (9.7.5.2).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Syndrome {
    #[default]
    Ack,
    /// Receiver not ready, with the code of the time to wait.
    RnrNak(u8),
    SequenceError,
    InvalidRequest,
    AccessError,
    OperationError,
    Reserved,
}

impl Syndrome {
    #[inline(always)]
    fn decode(byte: u8) -> Self {
        match byte & 0x7f {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::RnrNak(byte & 0x1f),
            0x60 => Self::SequenceError,
            0x61 => Self::InvalidRequest,
            0x62 => Self::AccessError,
            0x63 => Self::OperationError,
            _ => Self::Reserved,
        }
    }

    pub(crate) fn encode(self) -> u8 {
        match self {
            // The invalid credit count: this responder offers no end-to-end flow control.
            Self::Ack => 0x1f,
            Self::RnrNak(timer) => 0x20 | (timer & 0x1f),
            Self::SequenceError => 0x60,
            Self::InvalidRequest => 0x61,
            Self::AccessError => 0x62,
            Self::OperationError => 0x63,
            Self::Reserved => 0x7f,
        }
    }
}

/// Who takes a packet within its QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipient {
    Responder,
    Completer,
    /// A CNP concerns all that the QP sends.
    Either,
}

/// All transport headers of one packet. A field whose header the opcode lacks is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) opcode: &'static Opcode,
    pub(crate) solicited: bool,
    pub(crate) ack_request: bool,
    pub(crate) destination: Qpn,
    pub(crate) psn: Psn,
    /// The payload's length without the pad.
    pub(crate) payload_len: u32,
    pub(crate) qkey: u32,
    /// The source QP of the DETH.
    pub(crate) source: Qpn,
    pub(crate) srq: SrqNumber,
    /// The FETH: selectivity level and placement type.
    pub(crate) flush: u8,
    /// The RETH, or the address and rkey of an AtomicETH with a length of 8.
    pub(crate) reth: Reth,
    /// The swap or add operand of an atomic request, or the original value in its response.
    pub(crate) operand: u64,
    pub(crate) compare: u64,
    pub(crate) syndrome: Syndrome,
    pub(crate) msn: u32,
    /// The ImmDt, or the rkey of the IETH.
    pub(crate) imm_or_rkey: u32,
}

impl Header {
    pub(crate) fn new(opcode: &'static Opcode, destination: Qpn, psn: Psn) -> Self {
        Self {
            opcode,
            solicited: false,
            ack_request: false,
            destination,
            psn,
            payload_len: 0,
            qkey: 0,
            source: Qpn::default(),
            srq: SrqNumber::default(),
            flush: 0,
            reth: Reth::default(),
            operand: 0,
            compare: 0,
            syndrome: Syndrome::Ack,
            msn: 0,
            imm_or_rkey: 0,
        }
    }

    /// The length of the transport headers, which is the offset of the payload.
    pub(crate) fn len(&self) -> usize {
        self.opcode.layout.len.into()
    }

    fn pad(&self) -> u8 {
        self.payload_len.wrapping_neg() as u8 & 3
    }

    /// The length of the packet from its BTH to its ICRC, both included.
    pub(crate) fn packet_len(&self) -> usize {
        self.len()
            .saturating_add(self.payload_len as usize)
            .saturating_add(self.pad().into())
            .saturating_add(ICRC_LEN)
    }

    /// Reads from the start of a BTH its destination QP, and the half of it that takes the packet.
    pub(crate) fn route(bth: [u8; 8]) -> (Qpn, Recipient) {
        let [code, _, _, _, _, high, middle, low] = bth;
        let recipient = match Opcode::decode(code).map(|opcode| opcode.operation) {
            Some(Operation::Congestion) => Recipient::Either,
            Some(operation) if operation.is_response() => Recipient::Completer,
            _ => Recipient::Responder,
        };
        let qp = Qpn::new(u32::from_be_bytes([0, high, middle, low]));
        (qp, recipient)
    }

    /// Parses a packet of `packet_len` bytes, of which `bytes` holds at least the headers.
    ///
    /// A bad header version (C9-36) or P_Key (C9-43) means a silent drop, as does any other error.
    /// The error is the counter for that drop.
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8], packet_len: usize) -> Result<Self, Counter> {
        let [code, flags, pkey @ ..] = take::<4>(bytes, 0)?;
        if packet_len < BTH_LEN + ICRC_LEN || packet_len & 3 != 0 || flags & VERSION != 0 {
            return Err(Counter::DropMalformed);
        }
        let opcode = Opcode::decode(code).ok_or(Counter::DropBadOpcode)?;
        let layout = &opcode.layout;
        let payload_len = packet_len
            .checked_sub(layout.len.into())
            .and_then(|len| len.checked_sub(ICRC_LEN))
            .and_then(|len| len.checked_sub(((flags >> 4) & 3).into()))
            .and_then(|len| u32::try_from(len).ok())
            .filter(|&len| len == 0 || opcode.operation.has_payload())
            .ok_or(Counter::DropMalformed)?;
        if u16::from_be_bytes(pkey) | PKEY_FULL_MEMBER != DEFAULT_PKEY {
            return Err(Counter::DropBadPkey);
        }

        let word = |at: u8, skip: u8| take(bytes, at.wrapping_add(skip)).map(u32::from_be_bytes);
        let long = |at: u8, skip: u8| take(bytes, at.wrapping_add(skip)).map(u64::from_be_bytes);
        let sequence = word(8, 0)?;
        let mut header = Self::new(opcode, Qpn::new(word(4, 0)?), Psn::new(sequence));
        header.solicited = flags & SOLICITED != 0;
        header.ack_request = sequence & ACK_REQUEST != 0;
        header.payload_len = payload_len;
        if layout.deth != 0 {
            header.qkey = word(layout.deth, 0)?;
            header.source = Qpn::new(word(layout.deth, 4)?);
        }
        if layout.xrceth != 0 {
            header.srq = SrqNumber::new(word(layout.xrceth, 0)?);
        }
        if layout.feth != 0 {
            header.flush = word(layout.feth, 0)? as u8;
        }
        if layout.reth != 0 {
            header.reth = Reth {
                va: long(layout.reth, 0)?,
                rkey: Key(word(layout.reth, 8)?),
                len: word(layout.reth, 12)?,
            };
        }
        if layout.atomic_eth != 0 {
            header.reth = Reth {
                va: long(layout.atomic_eth, 0)?,
                rkey: Key(word(layout.atomic_eth, 8)?),
                len: 8,
            };
            header.operand = long(layout.atomic_eth, 12)?;
            header.compare = long(layout.atomic_eth, 20)?;
        }
        if layout.aeth != 0 {
            let aeth = word(layout.aeth, 0)?;
            header.syndrome = Syndrome::decode((aeth >> 24) as u8);
            header.msn = aeth & 0x00ff_ffff;
        }
        if layout.atomic_ack_eth != 0 {
            header.operand = long(layout.atomic_ack_eth, 0)?;
        }
        if layout.imm_or_inv != 0 {
            header.imm_or_rkey = word(layout.imm_or_inv, 0)?;
        }
        Ok(header)
    }

    /// Writes the headers and the pad into `packet`, which is [`Self::packet_len`] bytes long.
    ///
    /// Returns the place of the payload, which the caller fills before it seals the ICRC.
    #[inline(always)]
    pub(crate) fn write<'a>(&self, packet: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let (to, rest) = packet.split_at_mut_checked(self.len())?;
        let layout = &self.opcode.layout;
        let (migrated, becn) = match self.opcode.operation {
            Operation::Congestion => (0, BECN),
            _ => (MIGRATED, 0),
        };
        let flags = migrated | (self.pad() << 4) | if self.solicited { SOLICITED } else { 0 };
        let sequence = self.psn.get() | if self.ack_request { ACK_REQUEST } else { 0 };
        let first = u32::from_be_bytes([self.opcode.code, flags, 0, 0]) | u32::from(DEFAULT_PKEY);
        let Reth { va, rkey, len } = self.reth;
        put(to, 0, 0, first.to_be_bytes())?;
        put(to, 4, 0, (self.destination.get() | becn).to_be_bytes())?;
        put(to, 8, 0, sequence.to_be_bytes())?;
        if layout.deth != 0 {
            put(to, layout.deth, 0, self.qkey.to_be_bytes())?;
            put(to, layout.deth, 4, self.source.get().to_be_bytes())?;
        }
        if layout.xrceth != 0 {
            put(to, layout.xrceth, 0, self.srq.get().to_be_bytes())?;
        }
        if layout.feth != 0 {
            put(to, layout.feth, 0, [0, 0, 0, self.flush])?;
        }
        if layout.reth != 0 {
            put(to, layout.reth, 0, va.to_be_bytes())?;
            put(to, layout.reth, 8, rkey.0.to_be_bytes())?;
            put(to, layout.reth, 12, len.to_be_bytes())?;
        }
        if layout.atomic_eth != 0 {
            put(to, layout.atomic_eth, 0, va.to_be_bytes())?;
            put(to, layout.atomic_eth, 8, rkey.0.to_be_bytes())?;
            put(to, layout.atomic_eth, 12, self.operand.to_be_bytes())?;
            put(to, layout.atomic_eth, 20, self.compare.to_be_bytes())?;
        }
        if layout.aeth != 0 {
            let aeth = (u32::from(self.syndrome.encode()) << 24) | (self.msn & 0x00ff_ffff);
            put(to, layout.aeth, 0, aeth.to_be_bytes())?;
        }
        if layout.atomic_ack_eth != 0 {
            put(to, layout.atomic_ack_eth, 0, self.operand.to_be_bytes())?;
        }
        if layout.imm_or_inv != 0 {
            put(to, layout.imm_or_inv, 0, self.imm_or_rkey.to_be_bytes())?;
        }
        let (payload, trailer) = rest.split_at_mut_checked(self.payload_len as usize)?;
        // Zero the pad. Any of these four bytes that lie beyond it belong to the ICRC.
        put(trailer, 0, 0, [0; 4])?;
        Some(payload)
    }
}

fn take<const N: usize>(bytes: &[u8], at: u8) -> Result<[u8; N], Counter> {
    let field = bytes.get(at.into()..).and_then(<[u8]>::first_chunk);
    field.copied().ok_or(Counter::DropMalformed)
}

fn put<const N: usize>(bytes: &mut [u8], at: u8, skip: u8, field: [u8; N]) -> Option<()> {
    *bytes
        .get_mut(at.wrapping_add(skip).into()..)?
        .first_chunk_mut()? = field;
    Some(())
}

#[cfg(test)]
mod tests {
    use super::super::tests::hex;
    use super::*;

    fn parse<const N: usize>(text: &str) -> Result<Header, Counter> {
        Header::parse(&hex::<N>(text), N)
    }

    #[test]
    fn a_bad_bth_is_dropped_by_its_cause() {
        use Counter::*;

        let with = |start: &str, payload_and_pad: usize| {
            let mut bytes = hex::<20>("00000000 00000001 00000002 aa000000 00000000");
            bytes[..4].copy_from_slice(&hex::<4>(start));
            let len = BTH_LEN + payload_and_pad + ICRC_LEN;
            Header::parse(&bytes[..len], len).map(|header| header.payload_len)
        };
        assert_eq!(with("04 30 ffff", 4), Ok(1));
        assert_eq!(with("04 00 7fff", 0), Ok(0), "a limited member");
        assert_eq!(with("04 00 fffe", 0), Err(DropBadPkey));
        assert_eq!(with("04 00 0000", 0), Err(DropBadPkey));
        assert_eq!(with("04 01 ffff", 0), Err(DropMalformed), "version");
        assert_eq!(with("04 10 ffff", 0), Err(DropMalformed), "only a pad");
        assert_eq!(with("04 00 ffff", 1), Err(DropMalformed), "no pad");
        assert_eq!(with("15 00 ffff", 0), Err(DropBadOpcode), "reserved");
        assert_eq!(with("44 00 ffff", 0), Err(DropBadOpcode), "RD");
    }

    #[test]
    fn reserved_and_congestion_bits_are_ignored() {
        assert_eq!(
            parse::<20>("a4 00 ffff ff000001 7f000002 ff000003 00000000").unwrap(),
            parse::<20>("a4 00 ffff 00000001 00000002 00000003 00000000").unwrap()
        );
    }

    #[test]
    fn syndromes_follow_the_table() {
        for byte in 0..0x80 {
            let mut bytes = hex::<20>("1100ffff 00000001 00000002 00000003 00000000");
            bytes[12] = byte;
            let header = Header::parse(&bytes, bytes.len()).unwrap();
            let (syndrome, written) = match byte {
                0x00..=0x1f => (Syndrome::Ack, 0x1f),
                0x20..=0x3f => (Syndrome::RnrNak(byte - 0x20), byte),
                0x60 => (Syndrome::SequenceError, byte),
                0x61 => (Syndrome::InvalidRequest, byte),
                0x62 => (Syndrome::AccessError, byte),
                0x63 => (Syndrome::OperationError, byte),
                _ => (Syndrome::Reserved, 0x7f),
            };
            let mut built = [0xee; 20];
            header.write(&mut built).unwrap();
            assert_eq!((header.syndrome, built[12]), (syndrome, written));
        }
    }
}
