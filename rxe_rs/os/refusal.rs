// SPDX-License-Identifier: GPL-2.0

//! Logs why a verb is refused, through dynamic debug. The `kernel` crate's `pr_debug!` cannot be
//! switched on at run time, so this goes through C.

use kernel::prelude::*;

use super::bindings;

/// Logs `reason`, and returns `error`. May be called in any context.
#[cold]
pub(crate) fn refuse(error: Error, reason: &str) -> Error {
    // SAFETY: The helper reads that many bytes at most.
    unsafe { bindings::rdma_rs_report_reason(reason.as_ptr(), reason.len() as c_int) };
    error
}

/// Refuses unless `condition` holds. `otherwise` says what is wrong then.
#[inline]
pub(crate) fn ensure(condition: bool, error: Error, otherwise: &str) -> Result {
    condition.then_some(()).or_refuse(error, otherwise)
}

pub(crate) trait OrRefuse<T> {
    fn or_refuse(self, error: Error, reason: &str) -> Result<T>;
}

impl<T> OrRefuse<T> for Option<T> {
    #[inline]
    fn or_refuse(self, error: Error, reason: &str) -> Result<T> {
        self.ok_or_else(|| refuse(error, reason))
    }
}

/// Logs that `verb` has failed with `error`, and returns that.
#[cold]
pub(super) fn refused(verb: &str, error: Error) -> Error {
    // SAFETY: The helper reads that many bytes at most.
    unsafe {
        bindings::rdma_rs_report_refusal(verb.as_ptr(), verb.len() as c_int, error.to_errno())
    };
    error
}
