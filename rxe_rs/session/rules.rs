// SPDX-License-Identifier: GPL-2.0

//! A list of injection rules, with their counts.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, SpinLockIrq};

use super::Log;
use crate::control::abi::{Action, Fired, Rule, Words, MAX_RULES};
use crate::control::rule::Subject;

/// It may be used in any context.
#[pin_data]
pub(crate) struct Rules {
    #[pin]
    list: SpinLockIrq<KVec<Rule>>,
    /// The set of the rules' actions, which spares most subjects the lock.
    actions: Atomic<u64>,
}

impl Rules {
    pub(super) fn new() -> Result<Pin<KBox<Self>>> {
        let list = KVec::with_capacity(MAX_RULES, GFP_KERNEL)?;
        let this = pin_init!(Self {
            list <- new_spinlock_irq!(list),
            actions: Atomic::new(0),
        });
        KBox::pin_init(this, GFP_KERNEL)
    }

    /// Whether a rule has one of this set of [`Action`]s.
    #[inline]
    pub(crate) fn have(&self, actions: u64) -> bool {
        self.actions.load(Relaxed) & actions != 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.list.lock().len() >= MAX_RULES
    }

    /// Does nothing if the list [is full](Self::is_full).
    pub(super) fn add(&self, rule: Rule) {
        let mut list = self.list.lock();
        if let (Some(action), Ok(())) = (rule.action(), list.push_within_capacity(rule)) {
            let actions = self.actions.load(Relaxed) | action.bit();
            self.actions.store(actions, Relaxed);
        }
    }

    pub(super) fn clear(&self) {
        let mut list = self.list.lock();
        list.clear();
        self.actions.store(0, Relaxed);
    }

    pub(super) fn encode(&self) -> Result<KVVec<u64>> {
        const WORDS: usize = MAX_RULES * size_of::<Rule>() / size_of::<u64>();
        let mut reply = KVVec::with_capacity(WORDS, GFP_KERNEL)?;
        for rule in self.list.lock().iter() {
            rule.write(&mut |word| _ = reply.push_within_capacity(word));
        }
        Ok(reply)
    }

    /// Counts a match in each rule that `applies` and selects `subject`. Logs those that fire, and
    /// calls `act` with their action and argument, under a lock with interrupts off.
    pub(super) fn fire(
        &self,
        log: Option<&Log>,
        subject: &Subject,
        applies: &dyn Fn(Action, &Rule) -> bool,
        act: &mut dyn FnMut(Action, u64),
    ) {
        for (index, rule) in self.list.lock().iter_mut().enumerate() {
            let Some(action) = rule.action() else {
                continue;
            };
            if !(applies(action, rule) && rule.matches(subject) && rule.count_match()) {
                continue;
            }
            let fired = Fired {
                rule: index as u64,
                matched: rule.matched,
                qp: subject.qp.unwrap_or(0),
                opcode: subject.opcode,
                psn: subject.psn.unwrap_or(0),
                wr_id: subject.wr_id.unwrap_or(0),
            };
            log.inspect(|log| log.push(subject.device, fired, &[]));
            act(action, rule.argument);
        }
    }
}
