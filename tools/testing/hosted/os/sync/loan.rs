// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::sync::loan`. An owner that would have to wait for a loan is a failure.

use std::ops::Deref;
use std::sync::Arc;

use kernel::prelude::*;

pub(crate) struct Owner<T>(Loan<T>);
pub(crate) struct Loan<T>(Arc<Pin<KBox<T>>>);

impl<T> Owner<T> {
    pub(crate) fn new<E>(value: impl PinInit<T, E>) -> Result<Self>
    where
        Error: From<E>,
    {
        Ok(Self(Loan(Arc::new(KBox::pin_init(value, GFP_KERNEL)?))))
    }

    pub(crate) fn from_value(value: T) -> Result<Self> {
        Self::new(value)
    }

    pub(crate) fn lend(&self) -> Loan<T> {
        self.0.clone()
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let returned = Arc::strong_count(&self.0 .0) == 1;
        assert!(returned || std::thread::panicking(), "a loan is still out");
    }
}

impl<T> Deref for Owner<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Deref for Loan<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Clone for Loan<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
