// SPDX-License-Identifier: GPL-2.0

//! Error numbers, and the ways in which libibverbs and the verbs report them.

use std::ffi::c_int;
use std::{io, ptr};

use super::c;

/// A positive error number, as the verbs return it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) c_int);

pub(crate) type Result<T = ()> = std::result::Result<T, Errno>;

pub(crate) const EBUSY: Errno = Errno(c::EBUSY as _);
pub(crate) const EFAULT: Errno = Errno(c::EFAULT as _);
pub(crate) const EINVAL: Errno = Errno(c::EINVAL as _);
pub(crate) const EMSGSIZE: Errno = Errno(c::EMSGSIZE as _);
pub(crate) const ENOENT: Errno = Errno(c::ENOENT as _);
pub(crate) const ENOMEM: Errno = Errno(c::ENOMEM as _);
pub(crate) const EOPNOTSUPP: Errno = Errno(c::EOPNOTSUPP as _);

/// Fails with `error` unless `condition` holds.
pub(crate) fn require(condition: bool, error: Errno) -> Result {
    condition.then_some(()).ok_or(error)
}

/// Turns the status of a libibverbs command into a result.
pub(crate) fn check(code: c_int) -> Result {
    require(code == 0, Errno(code))
}

/// Turns a result into the status that a verb returns.
pub(crate) fn code(result: Result) -> c_int {
    result.err().map_or(0, |error| error.0)
}

pub(crate) fn last_error() -> Errno {
    io::Error::last_os_error()
        .raw_os_error()
        .map_or(EINVAL, Errno)
}

/// Reports a failure in the way of the verbs that return an object.
pub(crate) fn fail<T>(error: Errno) -> *mut T {
    // SAFETY: The C library gives each thread a valid errno.
    unsafe { *c::__errno_location() = error.0 };
    ptr::null_mut()
}
