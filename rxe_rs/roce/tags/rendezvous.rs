// SPDX-License-Identifier: GPL-2.0

//! The offloaded rendezvous: a READ of the sender's data, and then a SEND of the FIN.
//!
//! The responder queues a [`Transfer`] for each match. The sending half of the same QP turns it
//! into these two requests.

use super::super::header::Reth;
use super::super::opcode::Operation;
use super::super::work::{Received, Request, Status, Verb};
use super::{Tagging, Tmh, FIN, RENDEZVOUS_HEADER_LEN};

/// A matched rendezvous whose data is still at the sender. `B` is the host's buffer.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<B> {
    pub(super) wr_id: u64,
    pub(super) buffer: B,
    pub(super) headers: [u8; RENDEZVOUS_HEADER_LEN],
}

/// The local buffer of a request that [`Rendezvous::next`] returns.
pub(crate) enum Step<B> {
    ReadInto(B),
    Send([u8; RENDEZVOUS_HEADER_LEN]),
}

/// Produces the requests of one QP's transfers. They go ahead of the application's WQEs.
#[derive(Default)]
pub(crate) struct Rendezvous {
    /// The FIN that must follow the READ that was returned last.
    fin: Option<[u8; RENDEZVOUS_HEADER_LEN]>,
}

impl Rendezvous {
    /// Returns the pending FIN, or else the READ for the transfer that `take` returns.
    pub(crate) fn next<B>(
        &mut self,
        take: impl FnOnce() -> Option<Transfer<B>>,
    ) -> Option<(Request, Step<B>)> {
        let request = |operation, reth| Request {
            verb: Verb::Remote(operation),
            reth,
            signaled: true,
            rendezvous: true,
            ..Request::default()
        };
        if let Some(fin) = self.fin.take() {
            let message = Reth {
                len: RENDEZVOUS_HEADER_LEN as u32,
                ..Reth::default()
            };
            // The fence holds the FIN back until the READ has all of its data.
            let request = Request {
                fenced: true,
                ..request(Operation::Send, message)
            };
            return Some((request, Step::Send(fin)));
        }
        let mut transfer = take()?;
        let Tmh::Rendezvous(_, source) = Tmh::parse(&transfer.headers)? else {
            return None;
        };
        transfer.headers[0] = FIN;
        self.fin = Some(transfer.headers);
        let request = Request {
            wr_id: transfer.wr_id,
            ..request(Operation::Read, source)
        };
        Some((request, Step::ReadInto(transfer.buffer)))
    }

    /// The receive completion to generate when one of these requests ends. A FIN has none.
    pub(crate) fn completion(request: &Request, status: Status) -> Option<Received> {
        (request.verb == Verb::Remote(Operation::Read)).then(|| Received {
            len: request.reth.len,
            tagging: Tagging::Finished,
            ..Received::empty(request.wr_id, status)
        })
    }
}
