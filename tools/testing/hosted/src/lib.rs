// SPDX-License-Identifier: GPL-2.0

//! The little of the `kernel` crate that the fuzzers and the model checks need, on top of `std`.
//!
//! With it, and with the stand-ins in `../os`, they build whole layers of the module on the host.

#![deny(clippy::undocumented_unsafe_blocks)]

pub extern crate macros;
extern crate pin_init;
extern crate zerocopy_derive;

pub mod alloc;
mod bytes;
pub mod error;
pub mod sync;
pub mod types;
pub mod uaccess;

/// Its users also know this crate as `zerocopy`.
pub use bytes::Immutable;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

    pub const CLOCK_MONOTONIC: u32 = 1;
}

pub mod prelude {
    pub use core::ffi::{c_int, c_void};
    pub use core::pin::Pin;

    pub use pin_init::{pin_data, pin_init, pinned_drop, PinInit};
    pub use zerocopy_derive::{FromBytes, IntoBytes};

    pub use crate::alloc::{
        KBox, KVec, KVec as KVVec, GFP_ATOMIC, GFP_KERNEL, GFP_KERNEL_ACCOUNT, __GFP_NOWARN,
    };
    pub use crate::bytes::{FromBytes, IntoBytes};
    pub use crate::error::{code::*, Error, Result};
    pub use crate::static_assert;
}

pub mod page {
    pub const PAGE_SIZE: usize = 4096;
}

pub mod task {
    pub fn might_sleep() {}
}

#[cfg(feature = "loom")]
pub mod processor {
    pub use loom::thread::yield_now as cpu_relax;
}

#[macro_export]
macro_rules! static_assert {
    ($condition:expr) => {
        const _: () = assert!($condition);
    };
}

#[macro_export]
macro_rules! container_of {
    ($field:expr, $container:ty, $name:ident) => {
        $field
            .byte_sub(core::mem::offset_of!($container, $name))
            .cast::<$container>()
    };
}
