// SPDX-License-Identifier: GPL-2.0

//! Writes a rule as it would be typed.

use super::parse::is_one_off;
use super::values::{self, show_choice};
use crate::control::abi::{Action, Rule, Selector, Trigger};
use crate::devices::Devices;

fn show_action(action: Action, argument: u64) -> String {
    let value = match action {
        Action::Delay | Action::Reorder | Action::DelayCompletion => values::show_delay(argument),
        Action::Fail => values::show_errno(argument),
        Action::Nak | Action::Status | Action::Event => {
            show_choice(argument, values::arguments(action))
        }
        _ => return action.name().into(),
    };
    format!("{}={value}", action.name())
}

pub(crate) fn show_selectors(rule: &Rule, devices: &mut Devices) -> Vec<String> {
    let Some(action) = rule.action() else {
        return Vec::new();
    };
    let word = |&selector: &Selector| {
        let value = match selector {
            Selector::Device => devices.name(rule.device),
            Selector::Qp => rule.qp.to_string(),
            Selector::Opcode => show_choice(rule.opcode, values::opcodes(action)),
            Selector::Psn => rule.psn.to_string(),
            Selector::WrId => format!("{:#x}", rule.wr_id),
        };
        format!("{}={value}", values::key(action, selector))
    };
    let selectors = Selector::ALL.iter().filter(|&&it| rule.selects_by(it));
    selectors.map(word).collect()
}

fn show_trigger(action: Action, rule: &Rule) -> Option<String> {
    let trigger = Trigger::from_code(rule.trigger)?;
    let value = match trigger {
        Trigger::Always if !is_one_off(action) => return None,
        Trigger::Always | Trigger::Now => return Some(trigger.name().into()),
        Trigger::Nth | Trigger::Every => rule.period.to_string(),
        Trigger::Chance => values::show_probability(rule.period),
    };
    Some(format!("{}={value}", trigger.name()))
}

pub(crate) fn show(rule: &Rule, devices: &mut Devices) -> String {
    let Some(action) = rule.action() else {
        return format!("(action {})", rule.action);
    };
    let mut words = vec![show_action(action, rule.argument)];
    words.extend(show_selectors(rule, devices));
    words.extend(show_trigger(action, rule));
    words.join(" ")
}
