// SPDX-License-Identifier: GPL-2.0

//! Memory of the driver, mapped into this process.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use super::c;
use super::error::{last_error, Result, EINVAL};

/// # Invariants
///
/// `start` is a shared, writable mapping of at least `len` bytes, owned by `self`.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

impl Mapping {
    /// Maps what a response of the driver describes.
    pub(crate) fn new(device: c_int, info: &c::mminfo) -> Result<Self> {
        let (len, offset) = (info.size as usize, info.offset.try_into().or(Err(EINVAL))?);
        let (access, flags) = ((c::PROT_READ | c::PROT_WRITE) as _, c::MAP_SHARED as _);
        // SAFETY: A new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { c::mmap(ptr::null_mut(), len, access, flags, device, offset) };
        if start as isize == -1 {
            return Err(last_error());
        }
        let start = NonNull::new(start.cast()).ok_or(EINVAL)?;
        Ok(Self { start, len })
    }

    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.start, self.len)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { c::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
