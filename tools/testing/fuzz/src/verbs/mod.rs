// SPDX-License-Identifier: GPL-2.0

//! The module's own queues and regions, on a stand-in for a device.
//!
//! Their fuzzers are in here too, since much of what they call is private to `verbs`.

#[path = "../../../../../rxe_rs/verbs/abi.rs"]
mod abi;
#[path = "../../../../../rxe_rs/verbs/ah.rs"]
mod ah;
#[path = "../../../../../rxe_rs/verbs/cq.rs"]
mod cq;
#[path = "../../../../../rxe_rs/verbs/domain.rs"]
mod domain;
#[path = "../../../../../rxe_rs/verbs/limits.rs"]
mod limits;
#[path = "../../../../../rxe_rs/verbs/quota.rs"]
mod quota;
#[path = "../../../../../rxe_rs/verbs/receive_queue.rs"]
mod receive_queue;
#[path = "../../../../../rxe_rs/verbs/region.rs"]
pub(crate) mod region;
#[path = "../../../../../rxe_rs/verbs/ring.rs"]
mod ring;
#[path = "../../../../../rxe_rs/verbs/send_queue.rs"]
mod send_queue;
#[path = "../../../../../rxe_rs/verbs/send_wqe.rs"]
mod send_wqe;
#[path = "../../../../../rxe_rs/verbs/srq.rs"]
mod srq;
#[path = "../../../../../rxe_rs/verbs/tags.rs"]
mod tags;
#[path = "../../../../../rxe_rs/verbs/window.rs"]
mod window;

pub(crate) mod commands;
mod device;
mod process;
pub(crate) mod wqes;

use device::Link;

/// No region is paged on demand here.
mod paging {
    use crate::os::rdma::OnDemand;
    use crate::roce::number::Key;

    pub(crate) struct Fault;

    impl Fault {
        pub(super) fn new(_: Key, _: &OnDemand, _: usize, _: usize, _: bool) -> Self {
            unreachable!()
        }

        pub(super) fn identity(&self) -> u64 {
            unreachable!()
        }
    }

    pub(super) fn walk<T>(
        _: &OnDemand,
        _: (usize, usize),
        _: bool,
        _: T,
    ) -> Result<(), Option<usize>> {
        unreachable!()
    }
}
