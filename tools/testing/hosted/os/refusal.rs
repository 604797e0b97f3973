// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::refusal`, and tells nobody.

use kernel::prelude::*;

pub(crate) fn refuse(error: Error, _: &str) -> Error {
    error
}

pub(crate) fn ensure(condition: bool, error: Error, _: &str) -> Result {
    condition.then_some(()).ok_or(error)
}

pub(crate) trait OrRefuse<T> {
    fn or_refuse(self, error: Error, reason: &str) -> Result<T>;
}

impl<T> OrRefuse<T> for Option<T> {
    fn or_refuse(self, error: Error, _: &str) -> Result<T> {
        self.ok_or(error)
    }
}
