// SPDX-License-Identifier: GPL-2.0

//! Strict mode: finds misuses in a session's log and in the provider's notes, and reports them.

mod backtrace;
mod channel;
mod check;
#[path = "../../../provider/src/strict/note.rs"]
mod note;
mod report;
mod rules;

use std::time::SystemTime;

use anyhow::Context;

use self::channel::Channel;
use self::check::Checker;
use self::report::Reports;
use self::rules::Rule;
use crate::control::abi::{Body, Head};
use crate::devices::Devices;

pub(crate) fn rule_names() -> Vec<&'static str> {
    Rule::ALL.iter().map(|rule| rule.name()).collect()
}

/// A line for each rule.
pub(crate) fn describe_rules() -> String {
    let line = |rule: &Rule| format!("  {:22}{}\n", rule.name(), rule.summary());
    Rule::ALL.iter().map(line).collect()
}

pub(crate) struct Strict {
    allowed: Vec<Rule>,
    channel: Channel,
    checker: Checker,
    reports: Reports,
}

impl Strict {
    /// The rules that `allowed` names are off.
    pub(crate) fn new(allowed: &[String]) -> anyhow::Result<Self> {
        let find = |name: &String| {
            let rule = Rule::ALL.iter().copied().find(|rule| rule.name() == name);
            rule.with_context(|| format!("there is no rule '{name}', only:\n{}", describe_rules()))
        };
        Ok(Self {
            allowed: allowed.iter().map(find).collect::<Result<_, _>>()?,
            channel: Channel::new().context("cannot make a pipe for the provider")?,
            checker: Checker::default(),
            reports: Reports::default(),
        })
    }

    /// A variable to set for the command.
    pub(crate) fn environment(&self) -> (&'static str, String) {
        let name = note::VARIABLE.to_str().unwrap_or_default();
        (name, self.channel.address.clone())
    }

    /// Takes the records of each read, also if there are none, and reports to stderr.
    pub(crate) fn take(&mut self, records: &[(Head, Body, &[u8])], devices: &mut Devices) {
        let had_lost = self.checker.has_lost();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // A post's note precedes its records, so it is in the pipe by now.
        self.checker
            .take(records, self.channel.drain(), now.as_nanos() as u64);
        if self.checker.has_lost() && !had_lost {
            report::say(
                "rxectl: the log has overflowed, so most rules are now off for the objects that \
                 exist\n",
            );
        }
        self.report(devices);
    }

    /// Returns the number of misuses. If there is none to explain why the command has `failed`,
    /// it may give a hint.
    pub(crate) fn finish(mut self, devices: &mut Devices, failed: bool) -> usize {
        self.checker.finish(self.channel.drain());
        self.report(devices);
        let misuses = self.reports.finish();
        if failed && misuses == 0 {
            report::hint_at_abandoned(&self.checker, devices);
        }
        misuses
    }

    fn report(&mut self, devices: &mut Devices) {
        for finding in std::mem::take(&mut self.checker.findings) {
            if !self.allowed.contains(&finding.rule) {
                self.reports.add(&finding, &self.checker, devices);
            }
        }
    }
}
