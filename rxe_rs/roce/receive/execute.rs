// SPDX-License-Identifier: GPL-2.0

//! Validates and executes an RC, UC or XRC request packet that has passed the PSN check (9.7.4.1).

use core::ops::DerefMut;

use super::super::header::{Header, Reth, Syndrome};
use super::super::number::{Key, SrqNumber, MAX_MESSAGE};
use super::super::opcode::{ImmOrInv, Operation, Transport};
use super::super::qp::Access;
use super::super::work::Status;
use super::replies::Data;
use super::{Denied, PayloadSink, ReceiveHost, Reply, Responder};

/// The fields of the FETH.
const FLUSH_PLACEMENT: u8 = 0x0f;
const FLUSH_LEVEL: u8 = 0x30;
const FLUSH_WHOLE_REGION: u8 = 0x10;

/// A SEND or WRITE whose last packet has not arrived yet.
#[derive(Clone, Copy)]
pub(super) struct Message {
    operation: Operation,
    srq: SrqNumber,
    /// Where a WRITE goes.
    reth: Reth,
    received: u32,
}

/// Why a request packet was not executed.
#[derive(Clone, Copy)]
pub(super) enum RequestError {
    /// It needs a receive WQE, and none is posted.
    RnrNak,
    /// The NAK for the peer, and the status for the current receive.
    Fatal(Syndrome, Status),
}

pub(super) const INVALID: RequestError =
    RequestError::Fatal(Syndrome::InvalidRequest, Status::RemoteInvalidRequest);
const TOO_LONG: RequestError = RequestError::Fatal(Syndrome::InvalidRequest, Status::LocalLength);
const BAD_KEY: RequestError =
    RequestError::Fatal(Syndrome::AccessError, Status::RemoteInvalidRequest);
pub(super) const BAD_BUFFER: RequestError =
    RequestError::Fatal(Syndrome::OperationError, Status::LocalProtection);

impl From<Denied> for RequestError {
    fn from(Denied: Denied) -> Self {
        Self::Fatal(Syndrome::AccessError, Status::RemoteAccess)
    }
}

fn require(condition: bool) -> Result<(), RequestError> {
    condition.then_some(()).ok_or(INVALID)
}

/// Checks the rkey of a READ or WRITE (C9-89), unless its length is zero (9.3.3.3, C9-88).
fn check_rkey(reth: Reth, access: Access, host: &mut impl ReceiveHost) -> Result<(), Denied> {
    match reth.len {
        0 => Ok(()),
        _ => host.check(reth, access),
    }
}

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// On success `epsn` has moved past the packet. [`RequestError::RnrNak`] changes nothing.
    pub(super) fn execute<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<(), RequestError> {
        let (operation, position) = (header.opcode.operation, header.opcode.position);
        // A message is FIRST, MIDDLE..., LAST of one operation, or ONLY (C9-81).
        let mut message = match (self.message, position.starts()) {
            (None, true) => Message {
                operation,
                srq: header.srq,
                reth: header.reth,
                received: 0,
            },
            (Some(message), false) => message,
            _ => return Err(INVALID),
        };
        require(message.operation == operation && message.srq == header.srq)?;
        // FIRST and MIDDLE packets carry exactly the path MTU, and no packet more (C9-92).
        let mtu = self.attributes.mtu.bytes();
        require(header.payload_len == mtu || (position.ends() && header.payload_len < mtu))?;
        if self.attributes.transport == Transport::Xrc {
            host.select_srq(header.srq).map_err(|Denied| INVALID)?;
        }

        let (mut packets, mut stored) = (1, header.payload_len);
        match operation {
            Operation::Send if self.matches_tags && position.starts() => {
                stored = self.start_tagged(header, payload, host)?
            }
            Operation::Send => self.execute_send(header, &message, payload, host)?,
            Operation::Write => self.execute_write(header, &message, payload, host)?,
            _ => packets = self.execute_with_reply(header, payload, host)?,
        }
        self.epsn = header.psn.plus(packets);
        message.received = message.received.wrapping_add(stored);
        self.message = (!position.ends()).then_some(message);
        if position.ends() {
            // A READ counts as soon as it is validated, before its data is sent (C9-148).
            self.msn = self.msn.wrapping_add(1);
            self.last_message_len = message.received;
            if operation == Operation::Send || header.opcode.imm_or_inv == ImmOrInv::Immediate {
                self.deliver(header, message.received, host);
            }
        }
        Ok(())
    }

    fn execute_send<P>(
        &mut self,
        header: &Header,
        message: &Message,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<(), RequestError> {
        self.check_length(message.received.saturating_add(header.payload_len), host)?;
        host.scatter(message.received, payload)
            .map_err(|Denied| BAD_BUFFER)?;
        self.invalidate_if_asked(header, host)
    }

    /// Claims a receive, and checks that it holds `len` bytes (C9-91).
    pub(super) fn check_length(
        &mut self,
        len: u32,
        host: &mut impl ReceiveHost,
    ) -> Result<(), RequestError> {
        let receive = self.claim_receive(host).ok_or(RequestError::RnrNak)?;
        match receive.defect {
            Some(Status::LocalLength) => Err(TOO_LONG),
            Some(status) => Err(RequestError::Fatal(Syndrome::OperationError, status)),
            None if len > receive.capacity.min(MAX_MESSAGE) => Err(TOO_LONG),
            None => Ok(()),
        }
    }

    pub(super) fn invalidate_if_asked(
        &self,
        header: &Header,
        host: &mut impl ReceiveHost,
    ) -> Result<(), RequestError> {
        if header.opcode.imm_or_inv == ImmOrInv::Invalidate {
            host.invalidate(Key(header.imm_or_rkey)).or(Err(BAD_KEY))?;
        }
        Ok(())
    }

    fn execute_write<P>(
        &mut self,
        header: &Header,
        message: &Message,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<(), RequestError> {
        let position = header.opcode.position;
        let rest = message.reth.skip(message.received);
        if position.ends() {
            require(header.payload_len == rest.len)?;
        } else {
            require(header.payload_len < rest.len)?;
        }
        require(!position.starts() || self.permits(rest, Access::REMOTE_WRITE))?;
        if header.opcode.imm_or_inv == ImmOrInv::Immediate {
            // `write` checks the rkey too, but a bad one must not wait for a receive.
            check_rkey(rest, Access::REMOTE_WRITE, host)?;
            self.check_length(0, host)?;
        }
        if header.payload_len > 0 {
            host.write(rest, payload)?;
        }
        Ok(())
    }

    /// Checks a READ or WRITE against the QP's access flags, and its DMA length (C9-94).
    fn permits(&self, reth: Reth, access: Access) -> bool {
        self.attributes.access.allows(access) && reth.len <= MAX_MESSAGE
    }

    /// Executes a request that needs a reply, queues the reply, and returns how many PSNs it takes.
    fn execute_with_reply<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<u32, RequestError> {
        // The requester must stay within `max_dest_rd_atomic` (C9-86).
        require(self.replies.has_room())?;
        let reth = header.reth;
        let permitted = |access| self.attributes.access.allows(access);
        // An atomic acts on eight naturally aligned bytes (9.4.5).
        let is_word = reth.va & 7 == 0 && reth.len == 8;
        let mut reply = Reply::new(header, self.msn.wrapping_add(1));
        match header.opcode.operation {
            Operation::Read => {
                require(self.permits(reth, Access::REMOTE_READ))?;
                check_rkey(reth, Access::REMOTE_READ, host)?;
                reply.read(reth, self.attributes.mtu);
            }
            operation @ (Operation::CompareSwap | Operation::FetchAdd) => {
                require(is_word && permitted(Access::REMOTE_ATOMIC))?;
                let original = host.update(reth, Access::REMOTE_ATOMIC, |old| match operation {
                    Operation::FetchAdd => old.wrapping_add(header.operand),
                    _ if old == header.compare => header.operand,
                    _ => old,
                })?;
                reply.data = Data::Original(original);
            }
            Operation::AtomicWrite => {
                // Its payload is exactly eight bytes (oA19-28).
                require(is_word && header.payload_len == 8 && permitted(Access::REMOTE_WRITE))?;
                let mut word = [0; 8];
                host.read(payload, &mut word).ok_or(INVALID)?;
                host.update(reth, Access::REMOTE_WRITE, |_| u64::from_ne_bytes(word))?;
            }
            Operation::Flush => {
                let (placement, level) =
                    (header.flush & FLUSH_PLACEMENT, header.flush & FLUSH_LEVEL);
                let access = Access::flush(placement);
                require(
                    matches!(placement, 1..=3) && level <= FLUSH_WHOLE_REGION && permitted(access),
                )?;
                host.flush(reth, level == FLUSH_WHOLE_REGION, access)?;
            }
            _ => return Err(INVALID),
        }
        self.replies.push(&reply);
        Ok(reply.packets)
    }
}
