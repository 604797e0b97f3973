// SPDX-License-Identifier: GPL-2.0

//! The module's `os` for one thread. `span`, which guards all shared memory, is the real one.

#[path = "../../hosted/os/bottom_half.rs"]
pub(crate) mod bottom_half;
#[path = "../../hosted/os/loan.rs"]
pub(crate) mod loan;
#[path = "../../hosted/os/rdma.rs"]
pub(crate) mod rdma;
#[path = "../../hosted/os/refusal.rs"]
pub(crate) mod refusal;
#[path = "../../hosted/os/shared.rs"]
pub(crate) mod shared;
#[path = "../../../../rxe_rs/os/span.rs"]
pub(crate) mod span;
#[path = "../../hosted/os/table.rs"]
pub(crate) mod table;

pub(crate) use kernel::bindings as c;
use kernel::prelude::*;

mod bindings {
    pub(super) unsafe fn rdma_rs_memmove(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: The caller passes the bytes of two spans.
        unsafe { to.copy_from(from, len) }
    }

    pub(super) unsafe fn crc32_le(seed: u32, bytes: *const u8, len: usize) -> u32 {
        // SAFETY: The caller passes the bytes of a span.
        crate::packet::crc32(seed, unsafe { std::slice::from_raw_parts(bytes, len) })
    }
}

pub(crate) mod tasklet {
    use kernel::sync::Lock;

    use super::loan::Loan;

    /// Holds its loan, and never runs.
    pub(crate) struct Tasklet<T>(Lock<Option<Loan<T>>>);

    impl<T> Tasklet<T> {
        pub(crate) fn new(_: fn(&T)) -> Self {
            Self(Lock::new(None))
        }

        pub(crate) fn start(&self, subject: Loan<T>) {
            *self.0.lock() = Some(subject);
        }

        pub(crate) fn schedule(&self) {}

        pub(crate) fn stop(&self) {
            *self.0.lock() = None;
        }
    }
}

pub(crate) fn now() -> u64 {
    0
}

pub(crate) mod sync {
    pub(crate) use super::{bottom_half, loan, table, tasklet};
}

pub(crate) fn real_time(monotonic: u64) -> u64 {
    monotonic
}

/// An input must always take the same path, and be able to guess a key.
pub(crate) fn random<T: FromBytes>() -> T {
    T::new_zeroed()
}
