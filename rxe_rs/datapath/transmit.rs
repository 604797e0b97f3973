// SPDX-License-Identifier: GPL-2.0

//! Collects the packets of a pipeline run into batches, and sends those.

use kernel::prelude::*;

use super::demux::{self, Dispatch};
use super::path::{Destination, Path, Via};
use super::Tally;
use crate::os::crc32;
use crate::os::net::{AppendError, Batch, HeadSource};
use crate::os::span::SpanMut;
use crate::roce::header::Header;
use crate::roce::icrc;
use crate::roce::qp::Attributes;

const NO_ROUTE: &CStr = c"there is no route from the source GID to the destination";
pub(super) const NO_MEMORY: &CStr = c"memory is short";
pub(super) const NOT_TAKEN: &CStr =
    c"the network did not take it: its MTU, a firewall, or a full queue";

/// Sends along one path. What is left goes out when this is dropped.
pub(super) struct Transmitter<'a> {
    tally: Tally<'a>,
    path: &'a mut Path,
    batch: Option<Batch<'a>>,
    heads: HeadSource<'a>,
    revalidated: bool,
}

impl<'a> Transmitter<'a> {
    pub(super) fn new(tally: Tally<'a>, path: &'a mut Path) -> Self {
        Self {
            tally,
            path,
            batch: None,
            heads: HeadSource::new(&tally.device.pages),
            revalidated: false,
        }
    }

    /// Sends the following packets to `destination`.
    pub(super) fn redirect(&mut self, destination: Destination, attributes: &Attributes) {
        if self.path.destination != Some(destination) {
            self.flush();
            self.path.aim(destination, attributes);
            self.revalidated = false;
        }
    }

    /// Adds a packet whose payload `fill` writes. Without a route or memory it is counted as lost.
    #[inline]
    pub(super) fn send<E>(
        &mut self,
        header: &Header,
        fill: impl FnOnce(SpanMut<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if !core::mem::replace(&mut self.revalidated, true) {
            self.path.revalidate(self.tally.device);
        }
        let len = header.packet_len();
        if self.batch.as_ref().is_some_and(|batch| !batch.accepts(len)) {
            self.flush();
        }
        if let (None, Some(way)) = (&self.batch, &self.path.way) {
            self.batch = match &way.via {
                Via::Network(route) if !route.takes_batches() => {
                    Batch::single(&mut self.heads, len)
                }
                _ => Batch::new(&self.tally.device.pages),
            };
        }
        let Some((batch, way)) = self.batch.as_mut().zip(self.path.way.as_mut()) else {
            let reason = self.path.way.as_ref().map_or(NO_ROUTE, |_| NO_MEMORY);
            self.tally.lose(1, reason);
            return Ok(());
        };
        // Segmentation gives each packet the ID after that of the one before.
        let id = self.path.next_id.wrapping_add(batch.segments() as u16);
        let appended = batch.append(len, |packet| {
            fill(header.write(packet).ok_or(None)?.into()).map_err(Some)?;
            if let Via::Network(_) = way.via {
                way.envelope.set_packet(id, len);
                icrc::seal(&way.envelope, packet, crc32);
            }
            Ok(())
        });
        match appended {
            Ok(()) => self.tally.trace_sent(header),
            Err(AppendError::Fill(Some(error))) => return Err(error),
            Err(_) => self.tally.lose(1, NO_MEMORY),
        }
        Ok(())
    }

    fn flush(&mut self) {
        let Some((batch, way)) = self.batch.take().zip(self.path.way.as_mut()) else {
            return;
        };
        let (packets, bytes) = (batch.segments(), batch.len());
        way.envelope.set_packet(self.path.next_id, bytes);
        self.path.next_id = self.path.next_id.wrapping_add(packets as u16);
        let Some(outgoing) = batch.close(way.envelope.is_ipv4(), |headers| {
            way.envelope.write(headers)
        }) else {
            return;
        };
        match &way.via {
            Via::Network(route) => {
                if !route.send(outgoing) {
                    return self.tally.lose(packets, NOT_TAKEN);
                }
            }
            Via::Loopback(mark) => {
                let mut datagrams = outgoing.loop_back(&self.tally.device.sockets);
                datagrams.set_mark((*mark).into());
                demux::deliver(self.tally.device, datagrams, Dispatch::Deferred);
            }
        }
        self.tally
            .count_sent(way.envelope.destination(), packets, bytes);
    }
}

impl Drop for Transmitter<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.batch.is_some() {
            self.flush();
        }
    }
}
