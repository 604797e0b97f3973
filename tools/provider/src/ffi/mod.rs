// SPDX-License-Identifier: GPL-2.0

//! The edge towards libibverbs and the kernel.
//!
//! # The verbs contract
//!
//! Every `unsafe extern "C"` function here is called by libibverbs, on behalf of a program that keeps
//! to the verbs' manual pages. So each object pointer is one that this provider returned and that has
//! not been destroyed, and every other pointer is valid for what the manual page says is done with it.
//! Each of our objects starts with its libibverbs struct, so the two pointers are the same.
//! As with hardware's providers, resetting a queue counts as a use of its completion queues.

mod context;
mod cq;
mod device_memory;
mod direct;
mod domain;
mod doorbell;
mod flow;
mod lock;
mod mapping;
mod memory;
mod method;
mod parent;
mod post;
mod post_ex;
mod qp;
mod register;
pub(crate) mod ring;
mod srq;
mod tags;
mod work_queue;

#[allow(warnings, clippy::all, clippy::restriction, unsafe_op_in_unsafe_fn)]
pub(crate) mod c {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

use std::alloc::{alloc, Layout};
use std::ffi::c_int;
// The model checks build `ring` with other atomics.
use std::sync::atomic;
use std::{io, ptr, slice};

use crate::{require, Errno, Result, EINVAL, ENOMEM};

/// A command or a response of the core, followed by the driver's part.
#[derive(Default)]
#[repr(C)]
struct Extended<Core, Driver> {
    core: Core,
    driver: Driver,
}

impl<Core, Driver> Extended<Core, Driver> {
    const SIZE: usize = {
        assert!(size_of::<Self>() == size_of::<Core>() + size_of::<Driver>());
        size_of::<Self>()
    };

    /// The size of a command whose driver's part is left out unless `needed`: rdma_rxe refuses one.
    fn size(needed: bool) -> usize {
        if needed {
            Self::SIZE
        } else {
            size_of::<Core>()
        }
    }

    /// A pointer to the core's part that is good for the whole.
    fn as_core(&mut self) -> *mut Core {
        ptr::from_mut(self).cast()
    }
}

fn check(code: c_int) -> Result {
    require(code == 0, Errno(code))
}

fn code(result: Result) -> c_int {
    result.err().map_or(0, |error| error.0)
}

fn last_error() -> Errno {
    io::Error::last_os_error()
        .raw_os_error()
        .map_or(EINVAL, Errno)
}

/// Reports a failure in the way of the verbs that return an object.
fn fail<T>(error: Errno) -> *mut T {
    // SAFETY: The C library gives each thread a valid errno.
    unsafe { *c::__errno_location() = error.0 };
    ptr::null_mut()
}

/// Moves `object` to the heap and runs `init` on it there, since the kernel is told its address.
///
/// The pointer that `init` gets is valid, and nothing else uses the object meanwhile.
fn create<T, Public>(object: T, init: impl FnOnce(*mut T) -> Result) -> *mut Public {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: The size is not zero. Unlike `Box::new`, this survives a lack of memory.
    let place = unsafe { alloc(Layout::new::<T>()) }.cast::<T>();
    if place.is_null() {
        return fail(ENOMEM);
    }
    // SAFETY: `place` was just allocated for a `T`.
    unsafe { place.write(object) };
    match init(place) {
        Ok(()) => place.cast(),
        Err(error) => {
            // SAFETY: The global allocator holds a `T` there, which nobody else has got.
            drop(unsafe { Box::from_raw(place) });
            fail(error)
        }
    }
}

/// Frees `object` if `status`, that of the command that destroys it, is zero. Returns `status`.
///
/// # Safety
///
/// `object` came from [`create`] as a `T`, and is not used again after a success.
unsafe fn release<T>(object: *mut T, status: c_int) -> c_int {
    if status == 0 {
        // SAFETY: `create` allocates as a `Box` does, and this is the last use.
        drop(unsafe { Box::from_raw(object) });
    }
    status
}

/// A C array as a slice. Programs pass a null pointer for an empty one.
///
/// # Safety
///
/// Unless it is null, `start` points to `len` elements that do not change during `'a`.
#[inline(always)]
unsafe fn array<'a, T>(start: *const T, len: impl TryInto<usize>) -> Result<&'a [T]> {
    match len.try_into().or(Err(EINVAL))? {
        0 => Ok(&[]),
        _ if start.is_null() => Err(EINVAL),
        // SAFETY: The caller vouches for the elements.
        len => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}
