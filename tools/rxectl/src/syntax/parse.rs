// SPDX-License-Identifier: GPL-2.0

//! Reads a rule, or points at what is wrong with it.

use std::fmt;

use super::values::{self, Choices, MAX_24};
use super::Scope;
use crate::control::abi::{Action, Rule, Selector, Trigger};

/// How long `reorder` waits for the next packet unless it is told, in nanoseconds.
const REORDER_WAIT: u64 = 10_000_000;

/// A part of a rule's text.
#[derive(Clone, Copy)]
struct Span<'a> {
    start: usize,
    text: &'a str,
}

impl Span<'_> {
    fn mistake(self, problem: impl Into<String>) -> Problem {
        Problem(self.start..self.start + self.text.len(), problem.into())
    }
}

/// `KEY` or `KEY=VALUE`.
#[derive(Clone, Copy)]
struct Word<'a> {
    key: Span<'a>,
    value: Option<Span<'a>>,
}

impl Word<'_> {
    fn read(self, read: impl FnOnce(&str) -> Result<u64, String>) -> Result<u64, Problem> {
        let key = self.key.text;
        let (span, text) = match self.value {
            Some(value) if !value.text.is_empty() => (value, value.text),
            _ => (self.key, ""),
        };
        read(text).map_err(|expected| span.mistake(format!("{key}= takes {expected}")))
    }

    fn read_nothing(self) -> Result<u64, Problem> {
        let surplus = |value: Span| Err(value.mistake(format!("{} takes no value", self.key.text)));
        self.value.map_or(Ok(0), surplus)
    }
}

fn words(rule: &str) -> impl Iterator<Item = Word<'_>> {
    let span = |text| Span {
        start: str::as_ptr(text) as usize - rule.as_ptr() as usize,
        text,
    };
    let words = rule.split(|it: char| it.is_whitespace() || it == ',');
    words.filter(|word| !word.is_empty()).map(move |word| {
        let parts = word.split_once('=');
        Word {
            key: span(parts.map_or(word, |(key, _)| key)),
            value: parts.map(|(_, value)| span(value)),
        }
    })
}

/// The bytes that are wrong, and why.
#[derive(Debug)]
struct Problem(std::ops::Range<usize>, String);

#[derive(Debug)]
pub(super) struct Mistake {
    rule: String,
    problem: Problem,
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem(range, why) = &self.problem;
        let before = " ".repeat(self.rule[..range.start].chars().count());
        let marks = "^".repeat(self.rule[range.clone()].chars().count().max(1));
        let rule = self.rule.replace(char::is_control, " ");
        write!(out, "bad rule: {why}\n  {rule}\n  {before}{marks}")
    }
}

impl std::error::Error for Mistake {}

fn argument(action: Action, word: Word) -> Result<u64, Problem> {
    match action {
        Action::Reorder if word.value.is_none() => Ok(REORDER_WAIT),
        Action::Delay | Action::Reorder | Action::DelayCompletion => word.read(values::delay),
        Action::Fail => word.read(values::errno),
        Action::Nak | Action::Status | Action::Event => {
            word.read(|text| values::choose(text, &values::arguments(action)))
        }
        _ => word.read_nothing(),
    }
}

/// `#INDEX` is how a device that is gone is shown.
fn device(text: &str, devices: &dyn Fn() -> Choices) -> Result<u64, String> {
    if let Some(index) = text.strip_prefix('#') {
        return values::number(index, 0, u32::MAX.into());
    }
    match devices() {
        devices if devices.is_empty() => Err("a device, and there is none".into()),
        devices => values::choose(text, &devices),
    }
}

fn select(
    rule: &mut Rule,
    action: Action,
    (selector, word): (Selector, Word),
    devices: &dyn Fn() -> Choices,
) -> Result<(), Problem> {
    if rule.selects_by(selector) {
        return Err(word.key.mistake("this selector is given twice"));
    }
    rule.selectors |= selector.bit();
    let up_to = |max| word.read(|text| values::number(text, 0, max));
    match selector {
        Selector::Device => rule.device = word.read(|text| device(text, devices))?,
        Selector::Qp => rule.qp = up_to(MAX_24)?,
        Selector::Psn => rule.psn = up_to(MAX_24)?,
        Selector::WrId => rule.wr_id = up_to(u64::MAX)?,
        Selector::Opcode => {
            rule.opcode = word.read(|text| values::choose(text, &values::opcodes(action)))?;
        }
    }
    Ok(())
}

fn period(trigger: Trigger, word: Word) -> Result<u64, Problem> {
    match trigger {
        Trigger::Always | Trigger::Now => word.read_nothing(),
        Trigger::Nth | Trigger::Every => word.read(|text| values::number(text, 1, u64::MAX)),
        Trigger::Chance => word.read(values::probability),
    }
}

/// Whether it fires only once unless it is told otherwise.
pub(super) fn is_one_off(action: Action) -> bool {
    matches!(action, Action::Event | Action::PortDown)
}

/// The same rule, raised at once if it can be, and else on its first match.
fn once(rule: Rule, scope: Scope) -> Rule {
    let with = |trigger: Trigger, period| Rule {
        trigger: trigger as u64,
        period,
        ..rule
    };
    let now = with(Trigger::Now, 0);
    let awaits_request = rule.selects_by(Selector::Opcode) || rule.selects_by(Selector::WrId);
    if !awaits_request && now.check(scope == Scope::Session).is_ok() {
        return now;
    }
    with(Trigger::Nth, 1)
}

fn read(text: &str, scope: Scope, devices: &dyn Fn() -> Choices) -> Result<Rule, Problem> {
    let mut words = words(text);
    let first = words.next().unwrap_or(Word {
        key: Span { start: 0, text: "" },
        value: None,
    });
    let action = Action::ALL.iter().find(|it| it.name() == first.key.text);
    let &action = action.ok_or_else(|| {
        let actions = values::names(&values::actions());
        let why = format!("a rule starts with an action, one of: {actions}");
        first.key.mistake(why)
    })?;
    let mut rule = Rule {
        action: action as u64,
        argument: argument(action, first)?,
        ..Rule::default()
    };
    let check = |rule: &Rule, culprit: Span| {
        let verdict = rule.check(scope == Scope::Session);
        verdict.map_err(|why| culprit.mistake(why))
    };
    let culprit = first.value.unwrap_or(first.key);
    let verdict = rule.check_action(scope == Scope::Session);
    verdict.map_err(|why| culprit.mistake(why))?;

    let selectors = Selector::ALL.iter().filter(|&&it| action.takes(it));
    let selectors = selectors.map(|&it| (it, values::key(action, it)));
    let mut trigger_key = None;
    for word in words {
        let key = word.key.text;
        if let Some((selector, _)) = selectors.clone().find(|it| it.1 == key) {
            select(&mut rule, action, (selector, word), devices)?;
        } else if let Some(&trigger) = Trigger::ALL.iter().find(|it| it.name() == key) {
            if trigger_key.replace(word.key).is_some() {
                return Err(word.key.mistake("a rule has only one trigger"));
            }
            (rule.trigger, rule.period) = (trigger as u64, period(trigger, word)?);
        } else {
            let triggers = Trigger::ALL.iter().map(|it| it.name());
            let keys: Vec<_> = selectors.map(|it| it.1).chain(triggers).collect();
            let (action, keys) = (action.name(), keys.join(", "));
            return Err(word.key.mistake(format!("{action} goes with: {keys}")));
        }
    }
    match trigger_key {
        Some(key) => check(&rule, key).map(|()| rule),
        None if is_one_off(action) => {
            let rule = once(rule, scope);
            check(&rule, culprit).map(|()| rule)
        }
        None => Ok(rule),
    }
}

/// `devices` is asked only if the rule names one.
pub(super) fn parse(
    text: &str,
    scope: Scope,
    devices: &dyn Fn() -> Choices,
) -> Result<Rule, Mistake> {
    read(text, scope, devices).map_err(|problem| Mistake {
        rule: text.into(),
        problem,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::abi::{Opcode, Verb};

    fn parse(text: &str, scope: Scope) -> Result<Rule, Mistake> {
        super::parse(text, scope, &|| vec![(3, "rxe0".into())])
    }

    #[test]
    fn each_word_sets_its_field() {
        let text = " delay=5ms,dev=rxe0, qp=17 opcode=write\tpsn=5 wr_id=0x10 p=0.25";
        let expected = Rule {
            action: Action::Delay as u64,
            argument: 5_000_000,
            selectors: 0b11111,
            device: 3,
            qp: 17,
            opcode: Opcode::Write as u64,
            psn: 5,
            wr_id: 16,
            trigger: Trigger::Chance as u64,
            period: 1 << 30,
            ..Rule::default()
        };
        assert_eq!(parse(text, Scope::Session).unwrap(), expected);
        let rule = parse("fail=ENOMEM verb=reg_mr", Scope::Session).unwrap();
        assert_eq!((rule.argument, rule.opcode), (12, Verb::RegMr as u64));
        for (text, argument) in [("status=retry_exc_err", 12), ("reorder", REORDER_WAIT)] {
            assert_eq!(parse(text, Scope::Session).unwrap().argument, argument);
        }
    }

    #[test]
    fn an_event_happens_once_and_at_once_if_it_can() {
        for (text, scope, trigger) in [
            ("drop", Scope::Machine, Trigger::Always),
            ("port-down", Scope::Machine, Trigger::Now),
            ("port-down opcode=send", Scope::Machine, Trigger::Nth),
            ("event=qp-fatal qp=17", Scope::Machine, Trigger::Now),
            ("event=qp-fatal qp=17 wr_id=1", Scope::Machine, Trigger::Nth),
            ("event=qp-fatal", Scope::Machine, Trigger::Nth),
            ("event=qp-fatal qp=17", Scope::Session, Trigger::Nth),
            ("event=comm-est always", Scope::Session, Trigger::Always),
        ] {
            let rule = parse(text, scope).unwrap();
            assert_eq!(rule.trigger, trigger as u64, "{text}");
            assert_eq!(rule.period, u64::from(trigger == Trigger::Nth), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_marked_and_the_choices_are_named() {
        for (text, marked, advice) in [
            ("", "", "one of: drop, delay"),
            ("dorp nth=3", "dorp", "one of: drop, delay"),
            ("drop=1", "1", "takes no value"),
            ("delay", "delay", "such as 500us"),
            ("delay=5", "5", "a unit"),
            ("delay=61s", "61s", "at most 60s"),
            ("nak=rmr", "rmr", "rnr, sequence"),
            ("status=success", "success", "loc_len_err"),
            ("fail=NOMEM", "NOMEM", "ENOMEM"),
            ("fail=EIO opcode=send", "opcode", "dev, qp, verb, always"),
            ("drop opcode=recv", "recv", "atomic-write, ack"),
            ("drop dev=rxe1", "rxe1", "one of: rxe0"),
            ("drop qp=0x1000000", "0x1000000", "to 0xffffff"),
            ("drop qp=1 qp=2", "qp", "twice"),
            ("drop nth=0", "0", "from 1 on"),
            ("drop nth=1 every=2", "every", "one trigger"),
            ("drop p=5%", "5%", "0.01"),
            ("drop now", "now", "only an event"),
            ("event=device-fatal", "device-fatal", "inject add"),
        ] {
            let Problem(range, why) = parse(text, Scope::Session).unwrap_err().problem;
            assert_eq!(&text[range], marked);
            assert!(why.contains(advice), "{text}: {why}");
        }
    }

    #[test]
    fn the_marks_stand_under_the_word() {
        let message = parse("drop\u{a0}nth=é", Scope::Session).unwrap_err();
        let lines = "\n  drop\u{a0}nth=é\n           ^";
        assert!(message.to_string().ends_with(lines), "{message}");
    }
}
