// SPDX-License-Identifier: GPL-2.0

//! What the queues need of the module's `datapath`.

#[path = "../../../../rxe_rs/datapath/buffers.rs"]
mod buffers;

use crate::os::rdma::Sge;
use crate::os::span::Piece;
use crate::roce::ip_udp::Gid;
use crate::roce::qp::Access;
use crate::verbs::region::Keys;

#[derive(Clone, Copy, Default)]
pub(crate) struct AddressVector {
    pub(crate) gid: Gid,
    pub(crate) flow_label: u32,
    pub(crate) source_index: u8,
    pub(crate) hop_limit: u8,
    pub(crate) traffic_class: u8,
    pub(crate) sl: u8,
}

/// Walks a list as a worker does, and returns whether all of `range` could be reached.
pub(crate) fn visit_list(
    keys: &mut Keys<'_>,
    sges: &[Sge],
    range: (u32, u32),
    access: Access,
    touch: impl FnMut(Piece<'_>) -> Option<()>,
) -> bool {
    buffers::visit_list(keys, sges, range, access, touch).is_ok()
}
