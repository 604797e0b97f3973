// SPDX-License-Identifier: GPL-2.0

//! Which injection rules are valid, what they match, and when they fire.

use super::abi::{Action, Event, Nak, Opcode, Rule, Selector, Trigger, Verb, MAX_DELAY};

/// `IBV_WC_GENERAL_ERR`. The statuses after it belong to tag matching, and fail no QP.
const LAST_STATUS: u64 = 21;
/// `EHWPOISON`. The errnos after it are not for user space.
const LAST_ERRNO: u64 = 133;

/// The `count`th number of the random sequence `seed`, by SplitMix64.
pub(crate) fn random(seed: u64, count: u64) -> u64 {
    let mix = |value: u64, shift: u32| value ^ value.wrapping_shr(shift);
    let value = seed.wrapping_add(count.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let value = mix(value, 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mix(mix(value, 27).wrapping_mul(0x94d0_49bb_1331_11eb), 31)
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

/// What a rule is compared with: a packet, a work request or a verb.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject {
    pub(crate) device: u64,
    pub(crate) qp: Option<u64>,
    pub(crate) opcode: u64,
    pub(crate) psn: Option<u64>,
    pub(crate) wr_id: Option<u64>,
}

impl Action {
    /// Whether its subjects have the field that `selector` compares.
    pub(crate) fn takes(self, selector: Selector) -> bool {
        match selector {
            Selector::Psn => self <= Self::Nak,
            Selector::WrId => !matches!(self, Self::DropIncoming | Self::Nak | Self::Fail),
            _ => true,
        }
    }

    /// Whether any of its subjects has `opcode`.
    pub(crate) fn meets(self, opcode: Opcode) -> bool {
        let (is_request, is_response) = (opcode < Opcode::Receive, opcode >= Opcode::Ack);
        match self {
            Self::Nak => is_request,
            Self::Status | Self::DelayCompletion => !is_response,
            Self::PortDown | Self::Event => !is_response && opcode != Opcode::Receive,
            _ => is_request || is_response,
        }
    }
}

impl Rule {
    pub(crate) fn action(&self) -> Option<Action> {
        Action::from_code(self.action)
    }

    pub(crate) fn selects_by(&self, selector: Selector) -> bool {
        self.selectors & selector.bit() != 0
    }

    /// Whether all users of a device would notice it.
    pub(crate) fn reaches_device(&self) -> bool {
        self.action() == Some(Action::PortDown)
            || (self.action() == Some(Action::Event) && self.argument >= Event::DeviceFatal as u64)
    }

    /// Says what is wrong with the rule, if it is for a session or else for the machine.
    pub(crate) fn check(&self, for_session: bool) -> Result<(), &'static str> {
        let action = self.check_action(for_session)?;
        self.check_trigger(action, for_session)
    }

    /// Like [`Self::check`], for all but the trigger.
    pub(crate) fn check_action(&self, for_session: bool) -> Result<Action, &'static str> {
        let action = self.action().ok_or("the action is unknown")?;
        let argument_fits = match action {
            Action::Delay | Action::Reorder | Action::DelayCompletion => self.argument <= MAX_DELAY,
            Action::Nak => Nak::from_code(self.argument).is_some(),
            Action::Status => (1..=LAST_STATUS).contains(&self.argument),
            Action::Fail => (1..=LAST_ERRNO).contains(&self.argument),
            Action::Event => Event::from_code(self.argument).is_some(),
            _ => self.argument == 0,
        };
        require(argument_fits, "the action's value is out of range")?;
        let taken = Selector::ALL.iter().filter(|&&it| action.takes(it));
        let taken = taken.fold(0, |set, selector| set | selector.bit());
        require(
            self.selectors & !taken == 0,
            "the action has no such selector",
        )?;
        let opcode_fits = match action {
            Action::Fail => Verb::from_code(self.opcode).is_some(),
            _ => Opcode::from_code(self.opcode).is_some_and(|opcode| action.meets(opcode)),
        };
        let opcode_fits = opcode_fits || !self.selects_by(Selector::Opcode);
        require(opcode_fits, "the action never meets this opcode")?;
        let reason = "this would reach every user of the device, so only `inject add` takes it";
        require(!(for_session && self.reaches_device()), reason).map(|()| action)
    }

    fn check_trigger(&self, action: Action, for_session: bool) -> Result<(), &'static str> {
        let needs_now = [Event::WqFatal, Event::GidChange].map(|event| event as u64);
        let needs_now = action == Action::Event && needs_now.contains(&self.argument);
        match Trigger::from_code(self.trigger).ok_or("the trigger is unknown")? {
            trigger if needs_now && trigger != Trigger::Now => {
                Err("only `inject add` raises this event, at once; wq-fatal needs qp=WQ_NUM")
            }
            Trigger::Always => Ok(()),
            Trigger::Nth | Trigger::Every => require(self.period > 0, "matches count from 1"),
            Trigger::Chance => require(self.period <= 1 << 32, "the probability is above 1"),
            Trigger::Now => {
                let has_target = self.reaches_device() || self.selects_by(Selector::Qp);
                let is_event = matches!(action, Action::PortDown | Action::Event);
                let reason = "only an event of a device, or of a given QP, can be raised now";
                require(is_event && has_target && !for_session, reason)
            }
        }
    }

    pub(crate) fn matches(&self, subject: &Subject) -> bool {
        [
            (Selector::Device, self.device, Some(subject.device)),
            (Selector::Qp, self.qp, subject.qp),
            (Selector::Opcode, self.opcode, Some(subject.opcode)),
            (Selector::Psn, self.psn, subject.psn),
            (Selector::WrId, self.wr_id, subject.wr_id),
        ]
        .iter()
        .all(|&(selector, wanted, found)| !self.selects_by(selector) || found == Some(wanted))
    }

    /// Counts a match, and returns whether the rule fires on it.
    pub(crate) fn count_match(&mut self) -> bool {
        self.matched = self.matched.saturating_add(1);
        let fires = match Trigger::from_code(self.trigger) {
            Some(Trigger::Always) => true,
            Some(Trigger::Nth) => self.matched == self.period,
            Some(Trigger::Every) => self.matched.checked_rem(self.period) == Some(0),
            Some(Trigger::Chance) => random(self.seed, self.matched) >> 32 < self.period,
            Some(Trigger::Now) | None => false,
        };
        self.fired = self.fired.saturating_add(fires.into());
        fires
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(trigger: Trigger, period: u64, seed: u64) -> impl Iterator<Item = u64> {
        let mut rule = Rule {
            trigger: trigger as u64,
            period,
            seed,
            ..Rule::default()
        };
        (1..=1000).filter(move |_| rule.count_match())
    }

    #[test]
    fn a_rule_fires_on_the_matches_that_its_trigger_names() {
        assert!(firings(Trigger::Always, 0, 0).eq(1..=1000));
        assert!(firings(Trigger::Nth, 7, 0).eq([7]));
        assert!(firings(Trigger::Every, 400, 0).eq([400, 800]));
        assert_eq!(firings(Trigger::Now, 0, 0).count(), 0);
    }

    #[test]
    fn chance_follows_the_seed() {
        let quarter = |seed| firings(Trigger::Chance, 1 << 30, seed);
        assert!((200..300).contains(&quarter(1).count()));
        assert!(quarter(1).eq(quarter(1)) && quarter(1).ne(quarter(2)));
        assert_eq!(firings(Trigger::Chance, 1 << 32, 1).count(), 1000);
        assert_eq!(firings(Trigger::Chance, 0, 1).count(), 0);
    }

    #[test]
    fn a_selector_matches_no_subject_that_lacks_its_field() {
        let rule = Rule {
            selectors: Selector::WrId.bit(),
            ..Rule::default()
        };
        let matches = |wr_id| {
            rule.matches(&Subject {
                wr_id,
                ..Subject::default()
            })
        };
        assert_eq!([None, Some(0), Some(1)].map(matches), [false, true, false]);
    }

    #[test]
    fn a_session_cannot_disturb_a_whole_device() {
        for (event, allowed) in [(Event::SrqLimitReached, true), (Event::DeviceFatal, false)] {
            let rule = Rule {
                action: Action::Event as u64,
                argument: event as u64,
                ..Rule::default()
            };
            assert_eq!(rule.check(true).is_ok(), allowed);
            assert_eq!(rule.check(false), Ok(()));
        }
    }
}
