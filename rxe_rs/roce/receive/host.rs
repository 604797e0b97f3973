// SPDX-License-Identifier: GPL-2.0

//! What the responder needs from its surroundings: receive WQEs, memory and the wire.
//!
//! The data path implements these traits in the module, and the simulator does in tests.

use core::ops::DerefMut;

use super::super::header::{Header, Reth};
use super::super::number::{Key, SrqNumber};
use super::super::qp::{Access, Host};
use super::super::reorder::{Hold, Holder};
use super::super::tags::{Handle, TagList, TagSlot, RENDEZVOUS_HEADER_LEN};
use super::super::time::Nanos;
use super::super::work::{Receive, Received};

/// A memory access failed: its key, its range or its access rights were wrong, or it stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Denied;

/// The receive queue, local memory and the wire, as the responder sees them.
pub(crate) trait ReceiveHost: Host + Holder {
    /// The SGEs of an entry in a tag list.
    type TaggedBuffer: Copy;
    type TagSlots: DerefMut<Target = [TagSlot<Self::TaggedBuffer>]>;

    /// XRC only: selects the SRQ that supplies the receive WQE and the PD for the calls that
    /// follow.
    fn select_srq(&mut self, srq: SrqNumber) -> Result<(), Denied>;

    /// Stops waiting for a page fault that has lasted `limit` or longer, and returns its age.
    ///
    /// The host then drops the stalled packet instead of passing it in again. The page is still
    /// faulted in.
    fn abandon_stall(&mut self, limit: Nanos) -> Option<Nanos>;

    /// Takes the next receive WQE. The host keeps its SGEs, as those of the current receive.
    fn take_receive(&mut self) -> Option<Receive>;

    fn complete(&mut self, received: &Received);

    /// Reports that the QP will complete no more WQEs of its SRQ.
    fn announce_flushed(&mut self);

    /// Calls `action` with the SRQ's tag list locked. Returns `None` if there is no such list.
    fn with_tags<R>(
        &mut self,
        action: impl FnOnce(&mut Self, &mut TagList<Self::TagSlots>) -> R,
    ) -> Option<R>;

    /// Makes `buffer` the SGEs of the current receive.
    fn use_buffer(&mut self, buffer: &Self::TaggedBuffer);

    /// Hands a matched rendezvous to the sending half; see [`TagList::start_transfer`].
    fn start_transfer(
        &mut self,
        list: &mut TagList<Self::TagSlots>,
        handle: Handle,
        headers: [u8; RENDEZVOUS_HEADER_LEN],
    );

    /// Stores `bytes` at the start of the current receive.
    fn scatter_bytes(&mut self, bytes: &[u8]) -> Result<(), Denied>;

    /// Checks that the rkey grants `access` to the whole range of `reth` (9.7.4.1.5).
    fn check(&mut self, reth: Reth, access: Access) -> Result<(), Denied>;

    /// Atomically replaces the eight bytes at `reth` by `update(old)`, and returns `old`.
    fn update(
        &mut self,
        reth: Reth,
        access: Access,
        update: impl Fn(u64) -> u64,
    ) -> Result<u64, Denied>;

    /// Executes a FLUSH of `reth`, or of its whole MR. `access` gives the placement types.
    fn flush(&mut self, reth: Reth, whole_region: bool, access: Access) -> Result<(), Denied>;

    fn invalidate(&mut self, key: Key) -> Result<(), Denied>;

    /// Sends a response. Its payload, if any, is read from the start of `header.reth`.
    fn transmit(&mut self, header: &Header) -> Result<(), Denied>;
}

/// A [`ReceiveHost`] that can store payloads of type `P`.
pub(crate) trait PayloadSink<P>: ReceiveHost + Hold<P> {
    /// Stores `payload` at `offset` in the current receive.
    fn scatter(&mut self, offset: u32, payload: &mut P) -> Result<(), Denied>;

    /// Stores the packet's IP header, as a GRH, at the start of the current receive.
    fn scatter_grh(&mut self, payload: &mut P) -> Result<(), Denied>;

    /// Stores `payload` at the start of `reth`, if its rkey grants writing to all of it.
    fn write(&mut self, reth: Reth, payload: &mut P) -> Result<(), Denied>;

    /// Moves bytes from the front of `payload` until `to` is full.
    fn read(&mut self, payload: &mut P, to: &mut [u8]) -> Option<()>;
}
