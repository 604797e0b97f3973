// SPDX-License-Identifier: GPL-2.0

//! Stands in for `zerocopy`, which takes longer to compile than all the rest.
//!
//! These traits take any `Copy` type for plain bytes. The module's own build proves that of its.

use core::{mem, ptr, slice};

pub trait Immutable {}
impl<T> Immutable for T {}

pub trait FromBytes: Copy {
    fn new_zeroed() -> Self {
        // SAFETY: Any bytes make a `Self`.
        unsafe { mem::zeroed() }
    }

    fn read_from_bytes(bytes: &[u8]) -> Option<Self> {
        let bytes = Some(bytes).filter(|bytes| bytes.len() == size_of::<Self>())?;
        // SAFETY: As above, and there are enough of them.
        Some(unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}
impl<T: Copy> FromBytes for T {}

pub trait IntoBytes {
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: A `Self` has no padding.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of_val(self)) }
    }

    fn as_mut_bytes(&mut self) -> &mut [u8] {
        let len = size_of_val(self);
        // SAFETY: As above, and any bytes make one.
        unsafe { slice::from_raw_parts_mut(ptr::from_mut(self).cast(), len) }
    }
}
impl<T: Copy> IntoBytes for T {}
impl<T: Copy> IntoBytes for [T] {}
