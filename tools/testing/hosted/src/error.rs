// SPDX-License-Identifier: GPL-2.0

//! Error codes, which keep their names and need no numbers.

use core::convert::Infallible;
use core::num::TryFromIntError;

pub type Result<T = (), E = Error> = core::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(&'static str);

impl Error {
    pub fn from_errno(errno: i32) -> Self {
        assert!((-4095..0).contains(&errno));
        Self("injected")
    }

    /// Only the sign matters.
    pub fn to_errno(self) -> i32 {
        -1
    }
}

pub mod code {
    macro_rules! codes {
        ($($name:ident)*) => {
            $(pub const $name: super::Error = super::Error(stringify!($name));)*
        };
    }

    codes!(EBUSY EFAULT EINVAL ENODEV ENOENT ENOMEM ENOSPC EOPNOTSUPP EPERM);
}

impl From<TryFromIntError> for Error {
    fn from(_: TryFromIntError) -> Self {
        code::EINVAL
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}
