// SPDX-License-Identifier: GPL-2.0

//! What the responder needs from its surroundings: receive WQEs, memory and the wire.
//!
//! The data path implements these traits in the module, and the simulator does in tests.

use core::ops::DerefMut;

use super::super::header::{Header, Reth};
use super::super::number::{Key, SrqNumber};
use super::super::qp::{Access, Event, Host};
use super::super::tags::{Handle, TagList, TagSlot, RENDEZVOUS_HEADER_LEN};
use super::super::time::Nanos;
use super::super::work::{Receive, Received};

/// A key, a range or a right did not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Denied;

/// The receive queue, local memory and the wire, as the responder sees them.
pub(crate) trait ReceiveHost: Host {
    /// Where the data for an entry of a tag list goes.
    type TaggedBuffer: Copy;
    type TagSlots: DerefMut<Target = [TagSlot<Self::TaggedBuffer>]>;

    /// XRC only: makes `srq` the source of receives and the protection domain for what follows.
    fn select_srq(&mut self, srq: SrqNumber) -> Result<(), Denied>;

    /// Ends a stall whose page fault has taken `limit` or longer, and returns how long that is.
    ///
    /// The host then drops the packet that it would have kept. The fault goes on.
    fn abandon_stall(&mut self, _limit: Nanos) -> Option<Nanos> {
        None
    }

    /// Takes the next posted receive. Its buffers stay with the host until it is completed.
    fn take_receive(&mut self) -> Option<Receive>;

    fn complete(&mut self, received: &Received);

    /// Says that the queue pair will complete no more of a shared queue's receives.
    fn announce_flushed(&mut self) {
        self.raise(Event::LastWqeReached);
    }

    /// Calls `action` with the queue's tag list, if it has one, which nobody else uses meanwhile.
    fn with_tags<R>(
        &mut self,
        action: impl FnOnce(&mut Self, &mut TagList<Self::TagSlots>) -> R,
    ) -> Option<R>;

    /// Makes `buffer` that of the receive taken last.
    fn use_buffer(&mut self, buffer: &Self::TaggedBuffer);

    /// Hands a matched rendezvous to the sending half; see [`TagList::start_transfer`].
    fn start_transfer(
        &mut self,
        list: &mut TagList<Self::TagSlots>,
        handle: Handle,
        headers: [u8; RENDEZVOUS_HEADER_LEN],
    );

    /// Stores `bytes` at the start of the buffers of the receive taken last.
    fn scatter_bytes(&mut self, bytes: &[u8]) -> Result<(), Denied>;

    /// Checks that the peer may use all of `reth` in this way.
    fn check(&mut self, reth: Reth, access: Access) -> Result<(), Denied>;

    /// Atomically replaces the eight bytes at `reth` by `update` of them, and returns them.
    fn update(
        &mut self,
        reth: Reth,
        access: Access,
        update: impl Fn(u64) -> u64,
    ) -> Result<u64, Denied>;

    /// Makes earlier writes to `reth`, or to all of its region, reach the placement in `access`.
    fn flush(&mut self, reth: Reth, whole_region: bool, access: Access) -> Result<(), Denied>;

    fn invalidate(&mut self, key: Key) -> Result<(), Denied>;

    /// Sends a response. Its payload, if any, is read from the start of `header.reth`.
    fn transmit(&mut self, header: &Header) -> Result<(), Denied>;
}

/// A [`ReceiveHost`] that can store payloads of type `P`.
pub(crate) trait PayloadSink<P>: ReceiveHost {
    /// Stores `payload` at `offset` in the buffers of the receive taken last.
    fn scatter(&mut self, offset: u32, payload: &mut P) -> Result<(), Denied>;

    /// Stores the network header of `payload` at the start of those buffers.
    fn scatter_grh(&mut self, payload: &mut P) -> Result<(), Denied>;

    /// Stores `payload` at the start of `reth`.
    fn write(&mut self, reth: Reth, payload: &mut P) -> Result<(), Denied>;

    /// Fills `to` from the front of `payload`, which then starts after those bytes.
    fn read(&mut self, payload: &mut P, to: &mut [u8]) -> Option<()>;
}
