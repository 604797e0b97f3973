// SPDX-License-Identifier: GPL-2.0

//! The opcode table: what each BTH opcode means, and which headers follow the BTH.
//!
//! Parsing, building and the checks of requester and completer all derive from this file. A new
//! request needs an [`Operation`], its properties and its row here, and its effect in
//! `receive/execute.rs`.

use super::number::{Mtu, MAX_MESSAGE};

/// A transport service. The value is the top three bits of its opcodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Transport {
    #[default]
    Rc = 0,
    Uc = 1,
    Ud = 3,
    Cnp = 4,
    Xrc = 5,
}

impl Transport {
    pub(crate) const fn is_reliable(self) -> bool {
        matches!(self, Self::Rc | Self::Xrc)
    }
}

/// What a packet asks for or answers, whatever its transport and its place in the message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Operation {
    #[default]
    Send,
    Write,
    Read,
    CompareSwap,
    FetchAdd,
    Flush,
    AtomicWrite,
    ReadResponse,
    Ack,
    AtomicAck,
    /// A congestion notification packet (CNP). It must stay last: it sizes `BY_MEANING`.
    Congestion,
}

impl Operation {
    pub(crate) const fn is_response(self) -> bool {
        matches!(self, Self::ReadResponse | Self::Ack | Self::AtomicAck)
    }

    /// The *reply* to this request: the explicit response that alone completes it (C9-63).
    ///
    /// SEND and WRITE have none. An ACK completes them.
    pub(crate) const fn reply(self) -> Option<Self> {
        match self {
            Self::Read | Self::Flush | Self::AtomicWrite => Some(Self::ReadResponse),
            Self::CompareSwap | Self::FetchAdd => Some(Self::AtomicAck),
            _ => None,
        }
    }

    pub(crate) const fn needs_reply(self) -> bool {
        self.reply().is_some()
    }

    /// How many PSNs a request of `len` bytes takes (C9-66), or `None` if that length is invalid.
    pub(crate) const fn psn_count(self, len: u32, mtu: Mtu) -> Option<u32> {
        match self {
            Self::Send | Self::Write | Self::Read if len <= MAX_MESSAGE => Some(mtu.packets(len)),
            Self::CompareSwap | Self::FetchAdd if len >= 8 => Some(1),
            Self::AtomicWrite if len == 8 => Some(1),
            Self::Flush => Some(1),
            _ => None,
        }
    }

    pub(crate) const fn has_payload(self) -> bool {
        matches!(
            self,
            Self::Send | Self::Write | Self::AtomicWrite | Self::ReadResponse | Self::Congestion
        )
    }
}

/// A packet's place in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    First,
    Middle,
    Last,
    Only,
}

impl Position {
    pub(crate) const fn new(starts: bool, ends: bool) -> Self {
        match (starts, ends) {
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    pub(crate) const fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    pub(crate) const fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// Whether a message's last packet has immediate data (ImmDt) or an rkey to invalidate (IETH).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ImmOrInv {
    #[default]
    None,
    Immediate,
    Invalidate,
}

/// The offset of each extended transport header from the start of the BTH. Zero means absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) deth: u8,
    pub(crate) xrceth: u8,
    pub(crate) feth: u8,
    pub(crate) reth: u8,
    pub(crate) atomic_eth: u8,
    pub(crate) aeth: u8,
    pub(crate) atomic_ack_eth: u8,
    pub(crate) imm_or_inv: u8,
    /// The length of all transport headers.
    pub(crate) len: u8,
}

/// One row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Opcode {
    pub(crate) code: u8,
    pub(crate) transport: Transport,
    pub(crate) operation: Operation,
    pub(crate) position: Position,
    pub(crate) imm_or_inv: ImmOrInv,
    pub(crate) layout: Layout,
}

/// The length of the base transport header.
pub(crate) const BTH_LEN: usize = 12;
/// The most that the transport headers can take: those of an atomic request over XRC.
pub(crate) const MAX_HEADER_LEN: usize = 44;

impl Opcode {
    /// Looks up an opcode from the wire. Reserved values and RD have no row.
    pub(crate) fn decode(code: u8) -> Option<&'static Self> {
        table::BY_CODE.get(usize::from(code))?.as_ref()
    }

    /// Finds the opcode with this meaning, if the transport has one.
    pub(crate) fn find(
        transport: Transport,
        operation: Operation,
        position: Position,
        imm_or_inv: ImmOrInv,
    ) -> Option<&'static Self> {
        let low_bits = table::BY_MEANING
            .get(operation as usize)?
            .get(position as usize)?
            .get(imm_or_inv as usize)?;
        Self::decode(((transport as u8) << 5) | (*low_bits)?)
    }
}

// Evaluated at compile time, where a bad index or an overflow fails the build.
#[allow(clippy::indexing_slicing, clippy::arithmetic_side_effects)]
mod table {
    use super::{
        ImmOrInv, Layout, Opcode, Operation, Position, Transport, BTH_LEN, MAX_HEADER_LEN,
    };

    /// The meaning of an opcode's low five bits, which all transports share (9.2.1).
    const fn meaning(low_bits: u8) -> Option<(Operation, Position, ImmOrInv)> {
        use ImmOrInv::{Immediate, Invalidate, None as Plain};
        use Operation::*;
        use Position::*;
        Some(match low_bits {
            0x00 => (Send, First, Plain),
            0x01 => (Send, Middle, Plain),
            0x02 => (Send, Last, Plain),
            0x03 => (Send, Last, Immediate),
            0x04 => (Send, Only, Plain),
            0x05 => (Send, Only, Immediate),
            0x06 => (Write, First, Plain),
            0x07 => (Write, Middle, Plain),
            0x08 => (Write, Last, Plain),
            0x09 => (Write, Last, Immediate),
            0x0a => (Write, Only, Plain),
            0x0b => (Write, Only, Immediate),
            0x0c => (Read, Only, Plain),
            0x0d => (ReadResponse, First, Plain),
            0x0e => (ReadResponse, Middle, Plain),
            0x0f => (ReadResponse, Last, Plain),
            0x10 => (ReadResponse, Only, Plain),
            0x11 => (Ack, Only, Plain),
            0x12 => (AtomicAck, Only, Plain),
            0x13 => (CompareSwap, Only, Plain),
            0x14 => (FetchAdd, Only, Plain),
            0x16 => (Send, Last, Invalidate),
            0x17 => (Send, Only, Invalidate),
            0x1c => (Flush, Only, Plain),
            0x1d => (AtomicWrite, Only, Plain),
            _ => return None,
        })
    }

    const fn row(code: u8) -> Option<Opcode> {
        let transport = match code {
            0x00..=0x1f => Transport::Rc,
            0x20..=0x2b => Transport::Uc,
            0x64..=0x65 => Transport::Ud,
            0x80..=0x81 => Transport::Cnp,
            0xa0..=0xb7 => Transport::Xrc,
            _ => return None,
        };
        let (operation, position, imm_or_inv) = match (transport, meaning(code & 0x1f)) {
            (Transport::Cnp, _) => (Operation::Congestion, Position::Only, ImmOrInv::None),
            (_, Some(meaning)) => meaning,
            (_, None) => return None,
        };
        let layout = layout(transport, operation, position, imm_or_inv);
        assert!(layout.len as usize <= MAX_HEADER_LEN);
        Some(Opcode {
            code,
            transport,
            operation,
            position,
            imm_or_inv,
            layout,
        })
    }

    const fn layout(
        transport: Transport,
        op: Operation,
        position: Position,
        imm_or_inv: ImmOrInv,
    ) -> Layout {
        use Operation::*;

        const fn place(end: &mut u8, len: u8, present: bool) -> u8 {
            if !present {
                return 0;
            }
            *end += len;
            *end - len
        }

        let names_memory = matches!(op, Write | Read | Flush | AtomicWrite) && position.starts();
        let acknowledges = op.is_response() && !matches!(position, Position::Middle);
        let end = &mut (BTH_LEN as u8);
        Layout {
            deth: place(end, 8, matches!(transport, Transport::Ud)),
            xrceth: place(
                end,
                4,
                matches!(transport, Transport::Xrc) && !op.is_response(),
            ),
            feth: place(end, 4, matches!(op, Flush)),
            reth: place(end, 16, names_memory),
            atomic_eth: place(end, 28, matches!(op, CompareSwap | FetchAdd)),
            aeth: place(end, 4, acknowledges),
            atomic_ack_eth: place(end, 8, matches!(op, AtomicAck)),
            imm_or_inv: place(end, 4, !matches!(imm_or_inv, ImmOrInv::None)),
            len: *end,
        }
    }

    pub(super) static BY_CODE: [Option<Opcode>; 256] = {
        let mut table = [None; 256];
        let mut code = 0;
        while code < table.len() {
            table[code] = row(code as u8);
            code += 1;
        }
        table
    };

    /// The inverse of [`meaning`], indexed by [`Operation`], [`Position`] and [`ImmOrInv`].
    pub(super) static BY_MEANING: [[[Option<u8>; 3]; 4]; Operation::Congestion as usize] = {
        let mut table = [[[None; 3]; 4]; Operation::Congestion as usize];
        let mut low_bits = 0;
        while low_bits < 0x20 {
            if let Some((operation, position, imm_or_inv)) = meaning(low_bits) {
                table[operation as usize][position as usize][imm_or_inv as usize] = Some(low_bits);
            }
            low_bits += 1;
        }
        table
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all() -> impl Iterator<Item = &'static Opcode> {
        (0..=255).filter_map(Opcode::decode)
    }

    #[test]
    fn find_is_the_inverse_of_decode() {
        for row in all().filter(|row| row.transport != Transport::Cnp) {
            let found = Opcode::find(row.transport, row.operation, row.position, row.imm_or_inv);
            assert_eq!(found, Some(row));
        }
    }

    #[test]
    fn every_reply_has_an_opcode_in_the_transport_of_its_request() {
        for row in all() {
            if let Some(reply) = row.operation.reply() {
                assert!(row.transport.is_reliable() && reply.is_response());
                assert!(
                    Opcode::find(row.transport, reply, Position::Only, ImmOrInv::None).is_some()
                );
            }
        }
    }

    #[test]
    fn a_request_takes_psns_by_its_length() {
        use Operation::*;

        for (operation, len, psns) in [
            (Send, 0, Some(1)),
            (Write, 1025, Some(2)),
            (Read, 1 << 31, Some(1 << 21)),
            (Read, (1 << 31) + 1, None),
            (FetchAdd, 7, None),
            (CompareSwap, 4096, Some(1)),
            (AtomicWrite, 8, Some(1)),
            (AtomicWrite, 9, None),
            (Flush, u32::MAX, Some(1)),
            (Ack, 0, None),
        ] {
            assert_eq!(
                operation.psn_count(len, Mtu::B1024),
                psns,
                "{operation:?} of {len}"
            );
        }
    }
}
