// SPDX-License-Identifier: GPL-2.0

//! The C declarations that bindgen made from `helpers.c`.

#![allow(
    clippy::all,
    clippy::pedantic,
    clippy::restriction,
    clippy::arithmetic_side_effects,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::indexing_slicing,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unknown_lints,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

type __kernel_size_t = usize;
type __kernel_ssize_t = isize;
type __kernel_ptrdiff_t = isize;
#[cfg(CONFIG_TRACEPOINTS)]
pub(crate) use kernel::bindings::tracepoint;
#[cfg(not(CONFIG_TRACEPOINTS))]
pub(crate) type tracepoint = core::ffi::c_void;
#[cfg(linux_7_2)]
pub(crate) type kvfree_rcu_head = callback_head;

include!(env!("RXE_RS_BINDINGS"));
