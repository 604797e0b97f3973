// SPDX-License-Identifier: GPL-2.0

//! Injection rules as text: `ACTION[=VALUE]`, and then selectors and a trigger as `KEY=VALUE`.

#[cfg(test)]
mod fuzz;
mod help;
mod parse;
mod show;
mod values;

use anyhow::{ensure, Result};

pub(crate) use help::help;
pub(crate) use show::{show, show_selectors};
pub(crate) use values::duration;

use crate::control::abi::{Rule, MAX_RULES};
use crate::devices;

/// Whom a rule is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    Session,
    Machine,
}

/// The rules get no seeds yet.
pub(crate) fn parse_all(texts: &[String], scope: Scope) -> Result<Vec<Rule>> {
    let fits = texts.len() <= MAX_RULES;
    ensure!(fits, "there can be at most {MAX_RULES} rules");
    // Without the RDMA core there is no list, and no device.
    let devices = || devices::list().unwrap_or_default();
    let parse = |text: &String| Ok(parse::parse(text, scope, &devices)?);
    texts.iter().map(parse).collect()
}
