// SPDX-License-Identifier: GPL-2.0

//! `rxectl inject`: the rules of the whole machine.

use std::io::Write;

use anyhow::{ensure, Context, Result};

use crate::cli::Inject;
use crate::control::abi::MAX_RULES;
use crate::devices::Devices;
use crate::module::Module;
use crate::syntax::{self, Scope};
use crate::{fired, seed, table};

fn add(texts: &[String], given_seed: Option<u64>) -> Result<()> {
    let mut rules = syntax::parse_all(texts, Scope::Machine)?;
    let seed = given_seed.unwrap_or_else(seed::choose);
    seed::distribute(seed, &mut rules);
    let mut module = Module::connect()?;
    let fits = module.rules()?.len() + rules.len() <= MAX_RULES;
    ensure!(fits, "there can be at most {MAX_RULES} rules");
    if given_seed.is_none() && rules.iter().any(seed::matters_to) {
        seed::announce(seed);
    }
    for (index, (rule, text)) in rules.iter().zip(texts).enumerate() {
        module.add_rule(rule).with_context(|| match index {
            0 => format!("'{text}' is refused"),
            _ => format!("the rules before '{text}' are added, but it is refused"),
        })?;
    }
    Ok(())
}

fn list(out: &mut impl Write) -> Result<()> {
    let mut devices = Devices::default();
    let rules = Module::connect()?.rules()?;
    let row = |rule| {
        let counts = format!("# {}", fired::counts(rule));
        [syntax::show(rule, &mut devices), counts]
    };
    Ok(table::write(out, rules.iter().map(row))?)
}

fn clear() -> Result<()> {
    let mut devices = Devices::default();
    let mut module = Module::connect()?;
    let rules = module.rules()?;
    module.clear_rules()?;
    for rule in rules.iter().filter(|rule| rule.fired == 0) {
        fired::report(rule, &mut devices);
    }
    Ok(())
}

pub(crate) fn inject(command: &Inject, out: &mut impl Write) -> Result<()> {
    match command {
        Inject::Add { rules, seed } => add(rules, *seed),
        Inject::List => list(out),
        Inject::Clear => clear(),
    }
}
