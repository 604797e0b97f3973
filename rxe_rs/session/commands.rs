// SPDX-License-Identifier: GPL-2.0

//! Carries out the requests of the control interface, which [`crate::control::abi`] defines.

use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::Arc;

use super::{Control, Session, MAX_SESSIONS};
use crate::control::abi::{words_of, Command, Feature, Mode, Rule, Settings, Trigger, Words};
use crate::os::net::{Rejection, SocketId};

/// What the machine's rules do to devices.
pub(crate) trait Devices {
    /// Carries out a rule with [`Trigger::Now`], and returns on how many devices.
    fn raise_now(&self, rule: &Rule) -> u64;

    /// Ends the outages that rules have caused.
    fn restore(&self);
}

fn decode<T: Words>(request: &[u8]) -> Result<T, Rejection> {
    T::read(&mut words_of(request))
        .filter(|_| request.len() == size_of::<T>())
        .ok_or(Rejection(EINVAL, "the request has the wrong length"))
}

impl Control {
    /// Returns the reply, if the command has one. Calls must not overlap, nor with [`Self::close`].
    pub(crate) fn execute(
        &self,
        (socket, command): (SocketId, u8),
        request: &[u8],
        devices: &impl Devices,
    ) -> Result<Option<KVVec<u64>>, Rejection> {
        let session = self.find(|session| session.socket == socket);
        let rules = session.as_ref().map_or(&self.machine, |it| &it.rules);
        match (Command::from_code(command.into()), &session) {
            (Some(Command::Open), None) => self.open(socket, decode(request)?)?,
            (Some(Command::Open), Some(_)) => {
                return Err(Rejection(EBUSY, "the socket has a session already"))
            }
            (Some(Command::AddRule), _) => {
                let mut rule: Rule = decode(request)?;
                let checked = rule.check(session.is_some());
                checked.map_err(|reason| Rejection(EINVAL, reason))?;
                if rules.is_full() {
                    return Err(Rejection(ENOSPC, "there are too many rules"));
                }
                (rule.matched, rule.fired) = (0, 0);
                if rule.trigger == Trigger::Now as u64 {
                    rule.fired = devices.raise_now(&rule);
                    rule.matched = rule.fired;
                }
                rules.add(rule);
            }
            (Some(Command::ListRules), _) => return Ok(Some(rules.encode()?)),
            (Some(Command::ClearRules), _) => {
                rules.clear();
                if session.is_none() {
                    devices.restore();
                }
            }
            (Some(Command::Read), Some(session)) => return Ok(Some(session.log.read()?)),
            (Some(Command::Read), None) => {
                return Err(Rejection(ENOENT, "the socket has no session"))
            }
            (None, _) => return Err(Rejection(EOPNOTSUPP, "the command is unknown")),
        }
        Ok(None)
    }

    fn open(&self, socket: SocketId, settings: Settings) -> Result<(), Rejection> {
        let is_unknown = |set: u64, known: usize| set.wrapping_shr(known as u32) != 0;
        if is_unknown(settings.modes, Mode::ALL.len())
            || is_unknown(settings.lacks, Feature::ALL.len())
        {
            return Err(Rejection(EINVAL, "a mode or a feature is unknown"));
        }
        if self.sessions.lock().len() >= MAX_SESSIONS {
            return Err(Rejection(ENOSPC, "there are too many sessions"));
        }
        let session = Arc::new(Session::new(socket, settings)?, GFP_KERNEL)?;
        let pushed = self.sessions.lock().push_within_capacity(session);
        self.has_sessions.store(true, Relaxed);
        pushed.map_err(|_| ENOSPC.into())
    }

    pub(crate) fn has_session(&self, socket: SocketId) -> bool {
        self.find(|session| session.socket == socket).is_some()
    }

    /// Ends the session of `socket`, if it has one.
    pub(crate) fn close(&self, socket: SocketId) {
        let mut sessions = self.sessions.lock();
        let index = sessions.iter().position(|it| it.socket == socket);
        let session = index.and_then(|index| sessions.remove(index).ok());
        self.has_sessions.store(!sessions.is_empty(), Relaxed);
        drop(sessions);
        session.inspect(|session| session.close());
    }
}
