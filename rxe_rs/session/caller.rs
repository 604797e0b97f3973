// SPDX-License-Identifier: GPL-2.0

//! What a session means for a verb: an injected failure, a profile's limits, and a record.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

use super::{Control, Session};
use crate::control::abi::{
    Action, Called, Destroyed, Feature, Mode, Object, Record, Selector, Settings, Verb,
};
use crate::control::rule::Subject;
use crate::os::refusal::{ensure, refuse};
use crate::os::task;

/// Selects one of a profile's limits.
pub(crate) trait Limit: Fn(&Settings) -> u64 {}

impl<F: Fn(&Settings) -> u64> Limit for F {}

/// Whoever has called a verb. Without a session, it is subject to nothing.
pub(crate) struct Caller {
    pub(crate) session: Option<Arc<Session>>,
    device: u64,
}

impl Control {
    /// Lets the rules fail a call of `verb`, by `session` if it has one. May be called in any
    /// context if it has none.
    pub(crate) fn caller(
        &self,
        session: Option<Arc<Session>>,
        verb: Verb,
        (device, qp): (u64, Option<u64>),
    ) -> Result<Caller> {
        let caller = Caller { session, device };
        let called = |pid| Called {
            verb: verb as u64,
            pid,
        };
        if caller.session.is_some() {
            let name = task::name();
            let name = name.split(|&byte| byte == 0).next();
            caller.log(called, name.unwrap_or_default());
        }
        let subject = Subject {
            device,
            qp,
            opcode: verb as u64,
            ..Subject::default()
        };
        // Some kernel callers never recover from a failed post, so a rule must name their QP.
        let is_kernel_post =
            matches!(verb, Verb::PostSend | Verb::PostRecv) && caller.session.is_none();
        let mut errno = None;
        self.fire(
            caller.session.as_deref(),
            (Action::Fail.bit(), &subject),
            |rule| !is_kernel_post || rule.selects_by(Selector::Qp),
            |_, argument| _ = errno.get_or_insert(argument as i32),
        );
        match errno {
            Some(errno) => {
                let error = Error::from_errno(errno.wrapping_neg());
                Err(refuse(error, "an injection rule has fired"))
            }
            None => Ok(caller),
        }
    }
}

impl Caller {
    pub(crate) fn is_strict(&self) -> bool {
        self.session.as_ref().is_some_and(|it| it.has(Mode::Strict))
    }

    /// Logs the record that `record` makes from the caller's process ID.
    pub(crate) fn log<R: Record>(&self, record: impl FnOnce(u64) -> R, data: &[u8]) {
        if let Some(session) = self.session.as_ref().filter(|it| it.has(Mode::Log)) {
            let pid = session.owner.pid_of_current().into();
            session.log.push(self.device, record(pid), data);
        }
    }

    pub(crate) fn require(&self, feature: Feature) -> Result {
        let is_lacking = self.session.as_ref().is_some_and(|it| it.lacks(feature));
        ensure(!is_lacking, EOPNOTSUPP, "the profile lacks this feature")
    }

    fn limit(&self, limit: impl Limit) -> u64 {
        let session = self.session.as_ref();
        session.map_or(u64::MAX, |session| limit(&session.settings))
    }

    pub(crate) fn check(&self, asked: impl Into<u64>, limit: impl Limit) -> Result {
        let fits = asked.into() <= self.limit(limit);
        ensure(fits, EINVAL, "a size is above the profile's limit")
    }

    /// The size to report for a queue that has `room`, and was `asked` for less.
    pub(crate) fn grant(&self, asked: u32, room: u32, limit: impl Limit) -> u32 {
        let room = if self.is_strict() { asked } else { room };
        self.limit(limit).min(room.into()) as u32
    }

    /// Counts a new object against the profile's limit.
    pub(crate) fn track(&self, object: Object) -> Result<Tracked> {
        let Some(session) = &self.session else {
            return Ok(Tracked(None));
        };
        let limit = self.limit(|it| match object {
            Object::Pd => it.max_pd,
            Object::Mr => it.max_mr,
            Object::Cq => it.max_cq,
            Object::Srq => it.max_srq,
            Object::Qp => it.max_qp,
            Object::Ah => it.max_ah,
        });
        let entry = Entry {
            session: session.clone(),
            device: self.device,
            object,
            number: None,
        };
        let before = entry.count().map_or(0, |it| it.fetch_add(1, Relaxed));
        ensure(before < limit, ENOMEM, "the profile allows no more of them")?;
        Ok(Tracked(Some(KBox::new(entry, GFP_KERNEL_ACCOUNT)?)))
    }
}

struct Entry {
    session: Arc<Session>,
    device: u64,
    object: Object,
    number: Option<u64>,
}

impl Entry {
    fn count(&self) -> Option<&Atomic<u64>> {
        self.session.objects.get(self.object as usize)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.count()
            .inspect(|count| _ = count.fetch_sub(1, Relaxed));
        if let Some((log, number)) = self.session.journal().zip(self.number) {
            let destroyed = Destroyed {
                object: self.object as u64,
                number,
                exiting: task::is_exiting().into(),
            };
            log.push(self.device, destroyed, &[]);
        }
    }
}

/// An object's place in its session, if it has one.
pub(crate) struct Tracked(Option<KBox<Entry>>);

impl Tracked {
    /// Has the object's destruction logged under `number`.
    pub(crate) fn named(mut self, number: impl Into<u64>) -> Self {
        if let Some(entry) = &mut self.0 {
            entry.number = Some(number.into());
        }
        self
    }

    pub(crate) fn is_in_session(&self) -> bool {
        self.0.is_some()
    }

    /// The caller of a later verb on the object that no rule may fail.
    pub(crate) fn caller(&self) -> Caller {
        Caller {
            session: self.session(),
            device: self.0.as_ref().map_or(0, |entry| entry.device),
        }
    }

    /// The session, for a later verb on the object.
    pub(crate) fn session(&self) -> Option<Arc<Session>> {
        self.0.as_ref().map(|entry| entry.session.clone())
    }
}
