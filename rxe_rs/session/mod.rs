// SPDX-License-Identifier: GPL-2.0

//! What `rxectl` has switched on: a *session* for each command that it runs, and the machine's
//! injection rules.
//!
//! The verbs ask [`Control::caller`] whose session they are in, and the objects that they make keep
//! it. `datapath::watch` acts on it.

#![forbid(unsafe_code)]

mod caller;
mod commands;
mod gate;
mod log;
mod rules;

pub(crate) use caller::{Caller, Tracked};
pub(crate) use commands::Devices;
pub(crate) use gate::{Gate, Posted};
pub(crate) use log::Log;
pub(crate) use rules::Rules;

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};

use crate::control::abi::{Action, Feature, Mode, Object, Rule, Settings};
use crate::control::rule::{random, Subject};
use crate::os::net::SocketId;
use crate::os::task::Process;

const MAX_SESSIONS: usize = 256;

/// The settings, the rules and the log of one `rxectl run`. Its objects may outlive its socket.
pub(crate) struct Session {
    socket: SocketId,
    owner: Process,
    pub(crate) settings: Settings,
    /// Those of the settings, until the socket is closed.
    modes: Atomic<u64>,
    pub(crate) rules: Pin<KBox<Rules>>,
    pub(crate) log: Pin<KBox<Log>>,
    /// How many there are of each [`Object`].
    objects: [Atomic<u64>; Object::ALL.len()],
    seeds: Atomic<u64>,
}

impl Session {
    fn new(socket: SocketId, settings: Settings) -> Result<Self> {
        let is_verbose = settings.modes & (Mode::Log.bit() | Mode::Capture.bit()) != 0;
        Ok(Self {
            socket,
            owner: Process::current(),
            settings,
            modes: Atomic::new(settings.modes),
            rules: Rules::new()?,
            log: Log::new(is_verbose)?,
            objects: core::array::from_fn(|_| Atomic::new(0)),
            seeds: Atomic::new(0),
        })
    }

    fn close(&self) {
        self.modes.store(0, Relaxed);
        self.rules.clear();
        self.log.close();
    }

    pub(crate) fn has(&self, mode: Mode) -> bool {
        self.modes.load(Relaxed) & mode.bit() != 0
    }

    pub(crate) fn lacks(&self, feature: Feature) -> bool {
        self.settings.lacks & feature.bit() != 0
    }

    /// The log, if the session wants to know what its program does.
    pub(crate) fn journal(&self) -> Option<&Log> {
        self.has(Mode::Log).then_some(&*self.log)
    }

    /// A seed for one more object. It depends on the order of creation, and not on any number.
    pub(crate) fn next_seed(&self) -> u64 {
        random(self.settings.seed, self.seeds.fetch_add(1, Relaxed))
    }
}

/// The module has one.
#[pin_data]
pub(crate) struct Control {
    /// The newest comes last.
    #[pin]
    sessions: SpinLockIrq<KVec<Arc<Session>>>,
    has_sessions: Atomic<bool>,
    /// They apply to all QPs and all callers.
    pub(crate) machine: Pin<KBox<Rules>>,
}

impl Control {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let sessions = KVec::with_capacity(MAX_SESSIONS, GFP_KERNEL)?;
        let machine = Rules::new()?;
        let this = pin_init!(Self {
            sessions <- new_spinlock_irq!(sessions),
            has_sessions: Atomic::new(false),
            machine,
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    fn find(&self, wanted: impl Fn(&Session) -> bool) -> Option<Arc<Session>> {
        if !self.has_sessions.load(Relaxed) {
            return None;
        }
        let sessions = self.sessions.lock();
        sessions.iter().rfind(|session| wanted(session)).cloned()
    }

    /// The innermost session that the current process is in.
    pub(crate) fn current(&self) -> Option<Arc<Session>> {
        self.find(|session| session.owner.is_above_current())
    }

    /// Shows `subject` to those rules of `session` and of the machine that have one of `actions`
    /// and that `applies` accepts. See [`Rules::fire`].
    pub(crate) fn fire(
        &self,
        session: Option<&Session>,
        (actions, subject): (u64, &Subject),
        applies: impl Fn(&Rule) -> bool,
        mut act: impl FnMut(Action, u64),
    ) {
        let applies = |action: Action, rule: &Rule| action.bit() & actions != 0 && applies(rule);
        let own = session.map(|session| (&session.rules, Some(&*session.log)));
        for (rules, log) in [own, Some((&self.machine, None))].into_iter().flatten() {
            if rules.have(actions) {
                rules.fire(log, subject, &applies, &mut act);
            }
        }
    }
}
