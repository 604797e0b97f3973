// SPDX-License-Identifier: GPL-2.0

//! Strict mode: finds misuses in a session's log, and reports them.

use crate::control::abi::{Body, Head};
use crate::devices::Devices;

pub(crate) fn rule_names() -> Vec<&'static str> {
    Vec::new()
}

pub(crate) fn describe_rules() -> String {
    String::new()
}

pub(crate) struct Strict;

impl Strict {
    pub(crate) fn new(_allowed: &[String]) -> anyhow::Result<Self> {
        Ok(Self)
    }

    /// A variable to set for the command.
    pub(crate) fn environment(&self) -> (&'static str, String) {
        ("RXE_RS_STRICT", String::new())
    }

    /// Takes the records of each read, also if there are none, and reports to stderr.
    pub(crate) fn take(&mut self, _records: &[(Head, Body, &[u8])], _devices: &mut Devices) {}

    /// Returns the number of misuses.
    pub(crate) fn finish(self, _devices: &mut Devices) -> usize {
        0
    }
}
