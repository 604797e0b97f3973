// SPDX-License-Identifier: GPL-2.0

//! Tells what the injection rules have done.

use crate::control::abi::{Action, Fired, Head, Opcode, Rule, Selector};
use crate::devices::Devices;
use crate::syntax;

/// How many firings of a rule are shown one by one.
const SHOWN: u64 = 10;

/// Each rule, and how many of its firings have been shown.
pub(crate) struct Firings(Vec<(Rule, u64)>);

impl Firings {
    pub(crate) fn new(rules: &[Rule]) -> Self {
        Self(rules.iter().map(|&rule| (rule, 0)).collect())
    }

    pub(crate) fn show(&mut self, head: &Head, fired: &Fired, devices: &mut Devices) {
        let Some((rule, shown @ ..SHOWN)) = self.0.get_mut(fired.rule as usize) else {
            return;
        };
        *shown += 1;
        let subject = syntax::show_selectors(&subject(rule, head, fired), devices).join(" ");
        let rule = syntax::show(rule, devices);
        say!("'{rule}' fired on match {}: {subject}", fired.matched);
    }
}

/// A rule that selects just what `rule` has fired on.
fn subject(rule: &Rule, head: &Head, fired: &Fired) -> Rule {
    let takes = |selector| rule.action().is_some_and(|action| action.takes(selector));
    let is_response = rule.action() != Some(Action::Fail) && fired.opcode >= Opcode::Ack as u64;
    let applies = |selector: &&Selector| match selector {
        Selector::Qp => fired.qp != 0,
        Selector::WrId if is_response => false,
        _ => takes(**selector),
    };
    let selectors = Selector::ALL.iter().filter(applies);
    Rule {
        selectors: selectors.map(|selector| selector.bit()).sum(),
        device: head.device,
        qp: fired.qp,
        opcode: fired.opcode,
        psn: fired.psn,
        wr_id: fired.wr_id,
        ..*rule
    }
}

pub(crate) fn counts(rule: &Rule) -> String {
    match rule.fired {
        0 => format!("matched {}, never fired", rule.matched),
        fired => format!("matched {}, fired {fired}", rule.matched),
    }
}

pub(crate) fn report(rule: &Rule, devices: &mut Devices) {
    say!("'{}' {}", syntax::show(rule, devices), counts(rule));
}

/// Reports the rules that never fired, and those of which not every firing was shown.
pub(crate) fn summarize(rules: &[Rule], devices: &mut Devices) {
    for rule in rules {
        if rule.fired == 0 || rule.fired > SHOWN {
            report(rule, devices);
        }
    }
}
