// SPDX-License-Identifier: GPL-2.0

//! Tag matching, as rdma-core's `Documentation/tag_matching.md` defines it.
//!
//! It is built on SEND and READ, and adds nothing to the transport. This file has the header
//! formats. [`TagList`] decides what matches, the responder's `tagged` module delivers messages,
//! and [`Rendezvous`] fetches the data of large ones.

mod list;
mod rendezvous;

use super::header::Reth;
use super::number::Key;
pub(crate) use list::{Handle, Posting, TagList, TagSlot, Transfers};
pub(crate) use rendezvous::{Rendezvous, Step, Transfer};

/// The tag-matching header (TMH).
pub(crate) const TAG_HEADER_LEN: usize = 16;
/// A TMH and a rendezvous header (RVH).
pub(crate) const RENDEZVOUS_HEADER_LEN: usize = 32;
/// The longest rendezvous request: both headers, and then whatever the sender adds.
pub(crate) const MAX_RENDEZVOUS_LEN: usize = 64;

/// The operations of a TMH, as in `enum ibv_tmh_op`.
const NO_TAG: u8 = 0;
const RENDEZVOUS: u8 = 1;
const FIN: u8 = 2;
const EAGER: u8 = 3;

/// The tag and the application context of a TMH, which the CQE reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) tag: u64,
    pub(crate) context: u32,
}

/// The parsed TMH that starts a message to a tag-matching SRQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tmh {
    Untagged,
    Eager(Label),
    /// With the RVH, which says where the sender's data is.
    Rendezvous(Label, Reth),
}

impl Tmh {
    /// How many of a first packet's `len` bytes to read as headers, given the TMH's `operation`.
    ///
    /// A rendezvous request is read whole.
    pub(crate) fn header_len(operation: u8, len: usize) -> usize {
        match operation {
            RENDEZVOUS => len,
            _ => len.min(TAG_HEADER_LEN),
        }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |at| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        let long = |at| Some(u64::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        let label = || {
            Some(Label {
                context: word(4)?,
                tag: long(8)?,
            })
        };
        match *bytes.first()? {
            NO_TAG | FIN => Some(Self::Untagged),
            EAGER => label().map(Self::Eager),
            RENDEZVOUS => {
                let source = Reth {
                    va: long(16)?,
                    rkey: Key(word(24)?),
                    len: word(28)?,
                };
                Some(Self::Rendezvous(label()?, source))
            }
            _ => None,
        }
    }
}

/// The tag-matching part of a receive completion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tagging {
    /// Nothing: the queue does not match tags, or this is a WRITE with immediate data.
    #[default]
    None,
    /// A message without a tag is in an ordinary receive.
    Untagged,
    /// A message that matched nothing is in an ordinary receive.
    Unexpected { sync_wanted: bool },
    /// A message has matched an entry. Unless it is `finished`, a second completion follows.
    Matched {
        label: Label,
        finished: bool,
        sync_wanted: bool,
    },
    /// The second completion of a match: all the data is in the buffer.
    Finished,
}
