// SPDX-License-Identifier: GPL-2.0

//! The requests by which a queue pair fetches the data of a matched rendezvous, and says so.

use super::super::header::Reth;
use super::super::opcode::Operation;
use super::super::work::{Received, Request, Status, Verb};
use super::{Opening, Tagging, FIN, RENDEZVOUS_HEADER_LEN};

/// A matched rendezvous whose data is still at the sender. `B` is the host's buffer.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<B> {
    pub(super) wr_id: u64,
    pub(super) buffer: B,
    pub(super) headers: [u8; RENDEZVOUS_HEADER_LEN],
}

/// The bytes behind a request of a [`Rendezvous`].
pub(crate) enum Step<B> {
    ReadInto(B),
    Send([u8; RENDEZVOUS_HEADER_LEN]),
}

/// The sending half's part in the transfers. Its requests go ahead of the program's.
#[derive(Default)]
pub(crate) struct Rendezvous {
    /// The message that must follow the READ that was given out last.
    fin: Option<[u8; RENDEZVOUS_HEADER_LEN]>,
}

impl Rendezvous {
    /// The next request, which may start the transfer that `take` returns.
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
        let Opening::Rendezvous(_, source) = Opening::parse(&transfer.headers)? else {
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

    /// The completion that the end of one of these requests calls for. A FIN has none.
    pub(crate) fn completion(request: &Request, status: Status) -> Option<Received> {
        (request.verb == Verb::Remote(Operation::Read)).then(|| Received {
            len: request.reth.len,
            tagging: Tagging::Finished,
            ..Received::empty(request.wr_id, status)
        })
    }
}
