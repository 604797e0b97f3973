// SPDX-License-Identifier: GPL-2.0

//! Copies between packets and registered memory.

use crate::os::rdma::Sge;
use crate::os::span::{Piece, Span, SpanMut};
use crate::roce::header::Reth;
use crate::roce::number::Key;
use crate::roce::qp::Access;
use crate::roce::receive::Denied;
use crate::verbs::region::Keys;

/// Calls `touch` with the memory of `len` bytes from `offset` on in a list, piece by piece.
#[inline]
pub(super) fn visit_list(
    keys: &mut Keys<'_>,
    sges: &[Sge],
    (mut offset, mut len): (u32, u32),
    access: Access,
    mut touch: impl FnMut(Piece<'_>) -> Option<()>,
) -> Result<(), Denied> {
    for sge in sges {
        if len == 0 {
            break;
        }
        if let Some(beyond) = offset.checked_sub(sge.len) {
            offset = beyond;
            continue;
        }
        sge.address.checked_add(offset.into()).ok_or(Denied)?;
        let mut rest = Reth {
            va: sge.address,
            rkey: Key(sge.key),
            len: sge.len,
        }
        .skip(offset);
        // Only what is written has to be registered: perftest posts receives that overhang.
        if access.allows(Access::LOCAL_WRITE) {
            rest.len = rest.len.min(len);
        }
        keys.visit(rest, len, access, &mut touch)?;
        (offset, len) = (0, len.saturating_sub(rest.len));
    }
    (len == 0).then_some(()).ok_or(Denied)
}

/// A `touch` that copies the pieces, one after the other, into `to`.
pub(super) fn gather_into(mut to: SpanMut<'_>) -> impl FnMut(Piece<'_>) -> Option<()> + use<'_> {
    move |piece| {
        to = to.skip(to.copy_from(piece.read_only()));
        Some(())
    }
}

/// Stores `bytes` at `offset` in a list.
pub(super) fn scatter_bytes(
    keys: &mut Keys<'_>,
    sges: &[Sge],
    offset: u32,
    bytes: &[u8],
) -> Result<(), Denied> {
    let mut from = Span::from(bytes);
    visit_list(
        keys,
        sges,
        (offset, bytes.len() as u32),
        Access::LOCAL_WRITE,
        |piece| {
            from = from.skip(piece.writable()?.copy_from(from));
            Some(())
        },
    )
}
