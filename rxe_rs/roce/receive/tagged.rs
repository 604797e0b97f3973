// SPDX-License-Identifier: GPL-2.0

//! The first packet of a SEND to a tag-matching queue. The later ones are like any other SEND's.

use core::ops::DerefMut;

use super::super::header::Header;
use super::super::number::MAX_MESSAGE;
use super::super::tags::{Opening, TagList, TagSlot, Tagging, MAX_RENDEZVOUS_LEN, TAG_HEADER_LEN};
use super::super::work::{Received, Status};
use super::execute::{Refusal, BAD_BUFFER, INVALID};
use super::{Denied, PayloadSink, ReceiveHost, Reply, Responder};

impl<S: DerefMut<Target = [Reply]>> Responder<S> {
    /// Chooses the message's receive and stores the packet. Returns how many bytes that stored.
    ///
    /// The list stays locked until a match has been reported, so that the program sees matches,
    /// unexpected messages and its own deletions in the order in which they took effect.
    pub(super) fn open_tagged<P>(
        &mut self,
        header: &Header,
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<u32, Refusal> {
        let mut bytes = [0; MAX_RENDEZVOUS_LEN];
        let start = read_start(header, payload, &mut bytes, host).ok_or(INVALID)?;
        let opening = Opening::parse(start).ok_or(INVALID)?;
        host.with_tags(|host, list| {
            // A packet that had to wait for memory has its receive already.
            if self.receive.is_none() {
                self.choose_receive(header, opening, start, list, host)?;
            }
            let stored = self.store_opening(header, opening, start, payload, host);
            self.report_match(header, stored, host);
            stored
        })
        .unwrap_or(Err(INVALID))
    }

    /// Leaves no receive in use if the message is a rendezvous that the sending half now has.
    fn choose_receive<H: ReceiveHost>(
        &mut self,
        header: &Header,
        opening: Opening,
        start: &[u8],
        list: &mut TagList<H::TagSlots>,
        host: &mut H,
    ) -> Result<(), Refusal> {
        let (Opening::Eager(label) | Opening::Rendezvous(label, _)) = opening else {
            self.claim_receive(host).ok_or(Refusal::RnrNak)?;
            self.tagging = Tagging::Untagged;
            return Ok(());
        };
        let sync_wanted = list.wants_sync();
        let Some((handle, posting)) = list.find(label.tag) else {
            self.claim_receive(host).ok_or(Refusal::RnrNak)?;
            self.tagging = Tagging::Unexpected { sync_wanted };
            list.count_unexpected();
            return Ok(());
        };
        let tagging = Tagging::Matched {
            label,
            finished: false,
            sync_wanted,
        };
        match (opening, start.first_chunk()) {
            (Opening::Rendezvous(_, source), Some(&headers))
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

    fn store_opening<P>(
        &mut self,
        header: &Header,
        opening: Opening,
        start: &[u8],
        payload: &mut P,
        host: &mut impl PayloadSink<P>,
    ) -> Result<u32, Refusal> {
        let Some(receive) = self.receive else {
            return self.invalidate_if_asked(header, host).map(|()| 0);
        };
        let matched = matches!(self.tagging, Tagging::Matched { .. } | Tagging::Finished);
        let kept = match opening {
            Opening::Eager(_) if matched => &[],
            // The buffer is too small for the data, so the program gets the request instead.
            Opening::Rendezvous(..) if matched => {
                self.success = Status::RendezvousIncomplete;
                start.get(..receive.capacity as usize).unwrap_or(start)
            }
            _ => start,
        };
        let rest = header.payload_len.saturating_sub(start.len() as u32);
        let len = rest.saturating_add(kept.len() as u32);
        self.check_room(len, host)?;
        if !kept.is_empty() {
            host.scatter_bytes(kept).map_err(|Denied| BAD_BUFFER)?;
        }
        host.scatter(kept.len() as u32, payload)
            .map_err(|Denied| BAD_BUFFER)?;
        self.invalidate_if_asked(header, host).map(|()| len)
    }

    /// Reports a new match, together with the end of its message if that has come too.
    fn report_match(
        &mut self,
        header: &Header,
        stored: Result<u32, Refusal>,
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
            Err(Refusal::Fatal(_, status)) if !host.is_stalled() => {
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

    /// Takes a message that will never end out of the count of unexpected ones, if it is in it.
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
    let wanted = Opening::header_len(bytes[0], len);
    if wanted > common {
        host.read(payload, bytes.get_mut(common..wanted)?)?;
    }
    bytes.get(..wanted)
}
