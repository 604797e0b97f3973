// SPDX-License-Identifier: GPL-2.0

//! The limits and features of NIC families.

use crate::control::abi::{Settings, Words};

pub(crate) fn names() -> Vec<&'static str> {
    Vec::new()
}

pub(crate) fn describe() -> String {
    String::new()
}

/// Without a name, there are no limits. The caller sets the modes and the seed.
pub(crate) fn settings(name: Option<&str>) -> Option<Settings> {
    let unlimited = Settings {
        lacks: 0,
        ..Settings::read(&mut std::iter::repeat(u64::MAX))?
    };
    name.is_none().then_some(unlimited)
}
