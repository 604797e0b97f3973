// SPDX-License-Identifier: GPL-2.0

//! Helpers for what crosses the C boundary: verb objects on the heap, command structs and arrays.

use std::alloc::{alloc, Layout};
use std::ffi::c_int;
use std::{ptr, slice};

use super::error::{fail, Result, EINVAL, ENOMEM};

/// A command or a response of the core, followed by the driver's part.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Extended<Core, Driver> {
    pub(crate) core: Core,
    pub(crate) driver: Driver,
}

impl<Core, Driver> Extended<Core, Driver> {
    pub(crate) const SIZE: usize = {
        assert!(size_of::<Self>() == size_of::<Core>() + size_of::<Driver>());
        size_of::<Self>()
    };

    /// The size of a command whose driver's part is left out unless `needed`: rdma_rxe refuses one.
    pub(crate) fn size(needed: bool) -> usize {
        if needed {
            Self::SIZE
        } else {
            size_of::<Core>()
        }
    }

    /// A pointer to the core's part that is good for the whole.
    pub(crate) fn as_core(&mut self) -> *mut Core {
        ptr::from_mut(self).cast()
    }
}

/// Moves `object` to the heap and runs `init` on it there, since the kernel is told its address.
///
/// The pointer that `init` gets is valid, and nothing else uses the object meanwhile.
pub(crate) fn create<T, Public>(object: T, init: impl FnOnce(*mut T) -> Result) -> *mut Public {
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
pub(crate) unsafe fn release<T>(object: *mut T, status: c_int) -> c_int {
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
pub(crate) unsafe fn array<'a, T>(start: *const T, len: impl TryInto<usize>) -> Result<&'a [T]> {
    match len.try_into().or(Err(EINVAL))? {
        0 => Ok(&[]),
        _ if start.is_null() => Err(EINVAL),
        // SAFETY: The caller vouches for the elements.
        len => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}
