// SPDX-License-Identifier: GPL-2.0

//! The module's own rings and completion queue, on a stand-in for a device.

#[path = "../../../../../rxe_rs/verbs/abi.rs"]
pub(crate) mod abi;
#[path = "../../../../../rxe_rs/verbs/cq.rs"]
pub(crate) mod cq;
#[path = "../../../../../rxe_rs/verbs/limits.rs"]
pub(crate) mod limits;
#[path = "../../../../../rxe_rs/verbs/quota.rs"]
mod quota;
#[path = "../../../../../rxe_rs/verbs/ring.rs"]
pub(crate) mod ring;

mod arming_checks;
pub(crate) mod device;

use device::Link;

pub(crate) mod counters {
    pub(crate) const UNBOUND: u32 = 0;
}
