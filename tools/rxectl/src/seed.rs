// SPDX-License-Identifier: GPL-2.0

//! The one number from which all random choices of a run follow.

use std::hash::{BuildHasher, RandomState};

use crate::control::abi::{Action, Rule, Trigger};
use crate::control::rule::random;

/// A new seed, short enough to type.
pub(crate) fn choose() -> u64 {
    RandomState::new().hash_one(()) % 1_000_000_000
}

/// Gives each rule a seed of its own, so that equal rules do not fire together.
pub(crate) fn distribute(seed: u64, rules: &mut [Rule]) {
    for (number, rule) in (1..).zip(rules) {
        rule.seed = random(seed, number);
    }
}

pub(crate) fn matters_to(rule: &Rule) -> bool {
    rule.trigger == Trigger::Chance as u64 || rule.action() == Some(Action::Corrupt)
}

pub(crate) fn announce(seed: u64) {
    say!("replay with --seed {seed}");
}
