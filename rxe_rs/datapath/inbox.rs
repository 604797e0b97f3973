// SPDX-License-Identifier: GPL-2.0

//! The received packets that one run of a worker may take.

use core::ops::ControlFlow;

use super::packets::{self, Payload};
use super::worker::PACKET_BUDGET;
use super::Stats;
use crate::os::net::{DatagramQueue, Datagrams};
use crate::roce::header::Header;
use crate::roce::ip_udp::Gid;

/// One run takes at most this many batches, and no more once it has had [`PACKET_BUDGET`] packets.
/// Their ACK waits for the end of the run, and the peer's window must not run out meanwhile.
const BATCH_BUDGET: usize = 16;

pub(super) struct Inbox<'a> {
    /// The batch that has triggered the run, or the rest of one that the previous run has left.
    pub(super) first: &'a mut Option<Datagrams>,
    pub(super) backlog: &'a DatagramQueue,
}

impl Inbox<'_> {
    /// Like [`packets::for_each`]. The packet at which `handle` breaks is the first of the next run.
    #[inline]
    pub(super) fn for_each(
        self,
        stats: Stats<'_>,
        peer: Option<Gid>,
        mut handle: impl FnMut(&Header, &mut Payload<'_>) -> ControlFlow<()>,
    ) {
        let mut taken = 0usize;
        for _ in 0..BATCH_BUDGET {
            let Some(mut batch) = self.first.take().or_else(|| self.backlog.pop()) else {
                return;
            };
            if let ControlFlow::Break(offset) = packets::for_each(stats, &batch, peer, &mut handle)
            {
                batch.skip_to(offset);
                *self.first = Some(batch);
                return;
            }
            taken = taken.saturating_add(packets::count(&batch));
            if taken >= PACKET_BUDGET as usize {
                return;
            }
        }
    }
}
