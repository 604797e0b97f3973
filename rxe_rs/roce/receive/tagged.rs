// SPDX-License-Identifier: GPL-2.0

//! Executes the first packet of a SEND to a tag-matching SRQ.
//!
//! Its TMH chooses the receive: a tagged buffer if one matches, and otherwise an ordinary WQE. The
//! later packets are handled like those of any other SEND.

use core::ops::DerefMut;

use super::super::header::Header;
use super::super::number::MAX_MESSAGE;
use super::super::tags::{TagList, TagSlot, Tagging, Tmh, MAX_RENDEZVOUS_LEN, TAG_HEADER_LEN};
use super::super::work::{Received, Status};
use super::execute::{RequestError, BAD_BUFFER, INVALID};
use super::{Denied, PayloadSink, ReceiveHost, Reply, Responder};

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// Chooses the message's receive, stores the packet, and returns how many bytes it stored.
    ///
    /// The list stays locked until a match has been reported, so that the application sees matches,
    /// unexpected messages and its own deletions in the order in which they took effect.
    pub(super) fn start_tagged<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<u32, RequestError> {
        let mut bytes = [0; MAX_RENDEZVOUS_LEN];
        let start = read_start(header, payload, &mut bytes, host).ok_or(INVALID)?;
        let tmh = Tmh::parse(start).ok_or(INVALID)?;
        host.with_tags(|host, list| {
            // A packet that is passed in again after a page fault has its receive already.
            if self.receive.is_none() {
                self.choose_receive(header, tmh, start, list, host)?;
            }
            let stored = self.store_first(header, tmh, start, payload, host);
            self.report_match(header, stored, host);
            stored
        })
        .unwrap_or(Err(INVALID))
    }

    /// Sets the current receive, unless the message is a rendezvous that goes to the sending half.
    fn choose_receive<H: ReceiveHost>(
        &mut self,
        header: &Header,
        tmh: Tmh,
        start: &[u8],
        list: &mut TagList<H::TagSlots>,
        host: &mut H,
    ) -> Result<(), RequestError> {
        let (Tmh::Eager(label) | Tmh::Rendezvous(label, _)) = tmh else {
            self.claim_receive(host).ok_or(RequestError::RnrNak)?;
            self.tagging = Tagging::Untagged;
            return Ok(());
        };
        let sync_wanted = list.wants_sync();
        let Some((handle, posting)) = list.find(label.tag) else {
            self.claim_receive(host).ok_or(RequestError::RnrNak)?;
            self.tagging = Tagging::Unexpected { sync_wanted };
            list.count_unexpected();
            return Ok(());
        };
        let tagging = Tagging::Matched {
            label,
            finished: false,
            sync_wanted,
        };
        match (tmh, start.first_chunk()) {
            (Tmh::Rendezvous(_, source), Some(&headers))
                if source.len <= posting.receive.capacity.min(MAX_MESSAGE) =>
            {
                host.complete(&Received {
                    tagging,
                    ..self.completion(header, posting.receive.wr_id, 0)
                });
                host.start_transfer(list, handle, headers);
            }
            _ => {
                list.remove(handle);
                host.use_buffer(&posting.buffer);
                (self.receive, self.tagging) = (Some(posting.receive), tagging);
            }
        }
        Ok(())
    }

    fn store_first<P>(
        &mut self,
        header: &Header,
        tmh: Tmh,
        start: &[u8],
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<u32, RequestError> {
        let Some(receive) = self.receive else {
            return self.invalidate_if_asked(header, host).map(|()| 0);
        };
        let matched = matches!(self.tagging, Tagging::Matched { .. } | Tagging::Finished);
        let kept = match tmh {
            Tmh::Eager(_) if matched => &[],
            // The data does not fit the buffer, so the application gets the rendezvous request, and
            // finishes the transfer itself.
            Tmh::Rendezvous(..) if matched => {
                self.receive_status = Status::RendezvousIncomplete;
                start.get(..receive.capacity as usize).unwrap_or(start)
            }
            _ => start,
        };
        let rest = header.payload_len.saturating_sub(start.len() as u32);
        let len = rest.saturating_add(kept.len() as u32);
        self.check_length(len, host)?;
        if !kept.is_empty() {
            host.scatter_bytes(kept).map_err(|Denied| BAD_BUFFER)?;
        }
        host.scatter(kept.len() as u32, payload)
            .map_err(|Denied| BAD_BUFFER)?;
        self.invalidate_if_asked(header, host).map(|()| len)
    }

    /// Generates the CQE for a new match. If the message ends here, that CQE also completes it.
    fn report_match(
        &mut self,
        header: &Header,
        stored: Result<u32, RequestError>,
        host: &mut impl ReceiveHost,
    ) {
        let (Some(receive), Tagging::Matched { finished, .. }) = (self.receive, &mut self.tagging)
        else {
            return;
        };
        match stored {
            Ok(len) if header.opcode.position.ends() => {
                *finished = true;
                self.deliver(header, len, host);
            }
            Err(RequestError::Fatal(_, status)) if !host.is_stalled() => {
                *finished = true;
                self.abandon_receive(status, host);
            }
            _ => host.complete(&Received {
                tagging: core::mem::replace(&mut self.tagging, Tagging::Finished),
                source: self.attributes.peer,
                ..Received::empty(receive.wr_id, Status::Success)
            }),
        }
    }

    /// Call when the current message is aborted. If it was counted as unexpected, uncounts it.
    pub(crate) fn forget_unexpected<B: Copy>(
        &mut self,
        list: &mut TagList<impl DerefMut<Target = [TagSlot<B>]>>,
    ) {
        if matches!(
            core::mem::take(&mut self.tagging),
            Tagging::Unexpected { .. }
        ) {
            list.retract_unexpected();
        }
    }
}

/// Takes the headers off the front of `payload`. Fails for a rendezvous request that is too long.
fn read_start<'a, P>(
    header: &Header,
    payload: &mut P,
    bytes: &'a mut [u8; MAX_RENDEZVOUS_LEN],
    host: &mut impl PayloadSink<P>,
) -> Option<&'a [u8]> {
    let len = header.payload_len as usize;
    let common = len.min(TAG_HEADER_LEN);
    host.read(payload, bytes.get_mut(..common)?)?;
    let wanted = Tmh::header_len(bytes[0], len);
    if wanted > common {
        host.read(payload, bytes.get_mut(common..wanted)?)?;
    }
    bytes.get(..wanted)
}
