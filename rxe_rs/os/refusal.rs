// SPDX-License-Identifier: GPL-2.0

//! Tells dynamic debug why a request is refused. The `kernel` crate's `pr_debug!` does not reach it.

use kernel::prelude::*;

use super::bindings;

/// Returns `error`. May be called in any context.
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

/// Returns `error`, with which `verb` ends. This line follows that of the reason, if there is one.
#[cold]
pub(super) fn refused(verb: &str, error: Error) -> Error {
    // SAFETY: The helper reads that many bytes at most.
    unsafe {
        bindings::rdma_rs_report_refusal(verb.as_ptr(), verb.len() as c_int, error.to_errno())
    };
    error
}
