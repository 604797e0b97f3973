// SPDX-License-Identifier: GPL-2.0

//! The libibverbs provider for rxe_rs. It drives rdma_rxe too, without the extensions.
//!
//! `queue` fills and empties the rings in safe code. `ffi` is the edge towards libibverbs and the
//! kernel, and has all the unsafe code.

#[allow(unsafe_code)]
mod ffi;
#[forbid(unsafe_code)]
mod queue;

/// A positive error number, as the verbs return it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Errno(std::ffi::c_int);

type Result<T = ()> = std::result::Result<T, Errno>;

const EBUSY: Errno = Errno(ffi::c::EBUSY as _);
const EFAULT: Errno = Errno(ffi::c::EFAULT as _);
const EINVAL: Errno = Errno(ffi::c::EINVAL as _);
const EMSGSIZE: Errno = Errno(ffi::c::EMSGSIZE as _);
const ENOENT: Errno = Errno(ffi::c::ENOENT as _);
const ENOMEM: Errno = Errno(ffi::c::ENOMEM as _);
const EOPNOTSUPP: Errno = Errno(ffi::c::EOPNOTSUPP as _);

fn require(condition: bool, error: Errno) -> Result {
    condition.then_some(()).ok_or(error)
}
