// SPDX-License-Identifier: GPL-2.0

//! Seeded property tests of the syntax. `RXE_FUZZ_ROUNDS` makes them longer, and `RXE_FUZZ_SEED`
//! varies them.

use super::parse::parse;
use super::values::MAX_24;
use super::{show, Scope};
use crate::control::abi::{Action, Rule, Selector, Trigger, MAX_DELAY};
use crate::control::rule::random;
use crate::devices::Devices;

/// What a mutation inserts.
const PIECES: &str =
    "=|,| |\t|\n|\0|#|0x|0|9|-|+|.|e|é|\u{2003}|ms|s|y|nan|inf| now| always| nth=|\
    , qp=| p=| dev=| verb=| opcode=| psn=| wr_id=|18446744073709551615|s1000ms|4294967296";

struct Dice {
    seed: u64,
    count: u64,
}

impl Dice {
    fn roll(&mut self) -> u64 {
        self.count += 1;
        random(self.seed, self.count)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.roll() as usize % bound
    }

    /// Small numbers and the limit itself are likely.
    fn up_to(&mut self, max: u64) -> u64 {
        (self.roll() >> self.below(64)).min(max)
    }

    fn rule(&mut self) -> Rule {
        let argument = [0, self.below(24) as u64, self.up_to(MAX_DELAY)][self.below(3)];
        let mut rule = Rule {
            action: self.below(Action::ALL.len()) as u64,
            argument,
            trigger: self.below(Trigger::ALL.len()) as u64,
            ..Rule::default()
        };
        if ![Trigger::Always as u64, Trigger::Now as u64].contains(&rule.trigger) {
            rule.period = self.up_to(u64::MAX);
        }
        for (selector, field, value) in [
            (Selector::Device, &mut rule.device, self.below(3) as u64),
            (Selector::Qp, &mut rule.qp, self.up_to(MAX_24)),
            (Selector::Opcode, &mut rule.opcode, self.below(24) as u64),
            (Selector::Psn, &mut rule.psn, self.up_to(MAX_24)),
            (Selector::WrId, &mut rule.wr_id, self.up_to(u64::MAX)),
        ] {
            if self.below(3) == 0 {
                rule.selectors |= selector.bit();
                *field = value;
            }
        }
        rule
    }

    fn mutate(&mut self, text: &str) -> String {
        let pieces: Vec<_> = PIECES.split('|').collect();
        let mut text: Vec<_> = text.chars().collect();
        for _ in 0..=self.below(3) {
            let start = self.below(text.len() + 1);
            let end = text.len().min(start + self.below(4));
            text.splice(start..end, pieces[self.below(pieces.len())].chars());
        }
        text.into_iter().collect()
    }
}

fn known_devices() -> Vec<(u64, String)> {
    vec![(0, "rxe0".into()), (1, "rxe1".into())]
}

/// Runs `is_accepted` on random rules, valid or not. It must say yes to some, and no to some.
fn for_random_rules(mut is_accepted: impl FnMut(&mut Dice, Rule, Scope, &mut Devices) -> bool) {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (seed, rounds) = (
        setting("RXE_FUZZ_SEED", 1),
        setting("RXE_FUZZ_ROUNDS", 50_000),
    );
    let mut dice = Dice { seed, count: 0 };
    let mut devices = Devices::from_iter(known_devices());
    let mut accepted = 0;
    for _ in 0..rounds {
        let (rule, scope) = (dice.rule(), [Scope::Session, Scope::Machine][dice.below(2)]);
        accepted += u64::from(is_accepted(&mut dice, rule, scope, &mut devices));
    }
    assert!((rounds / 200..rounds).contains(&accepted), "{accepted}");
}

#[test]
fn a_valid_rule_is_read_as_it_was_shown() {
    for_random_rules(|_, rule, scope, devices| {
        let is_valid = rule.check(scope == Scope::Session).is_ok();
        if is_valid {
            let text = show(&rule, devices);
            let read = parse(&text, scope, &known_devices).map_err(|it| it.to_string());
            assert_eq!(read, Ok(rule), "{text}");
        }
        is_valid
    });
}

#[test]
fn any_text_is_a_valid_rule_or_a_marked_mistake() {
    for_random_rules(|dice, rule, scope, devices| {
        let text = dice.mutate(&show(&rule, devices));
        let read = parse(&text, scope, &known_devices);
        match &read {
            Ok(rule) => {
                assert_eq!(rule.check(scope == Scope::Session), Ok(()), "{text:?}");
                let again = parse(&show(rule, devices), scope, &known_devices);
                assert_eq!(again.ok(), Some(*rule), "{text:?}");
            }
            Err(mistake) => {
                let message = mistake.to_string();
                let is_marked = message.lines().count() == 3 && message.ends_with('^');
                assert!(is_marked, "{text:?}: {message}");
            }
        }
        read.is_ok()
    });
}
