// SPDX-License-Identifier: GPL-2.0

//! A session of the module, which covers the descendants of this process, and its log.

use std::time::{Duration, SystemTime};

use anyhow::{ensure, Context, Result};

use crate::control::abi::{next_record, Body, Head, Rule, Settings, MAX_REPLY};
use crate::module::Module;

/// How long records may gather when there are few.
const PAUSE: Duration = Duration::from_millis(4);

pub(crate) type Records<'a> = [(Head, Body, &'a [u8])];

pub(crate) struct Session {
    module: Module,
    /// The records that did not fit into the log.
    pub(crate) lost: u64,
}

impl Session {
    pub(crate) fn open(settings: &Settings, rules: &[Rule]) -> Result<Self> {
        // The module finds a process's session through its parents, so orphans must come here.
        nix::sys::prctl::set_child_subreaper(true)?;
        let mut module = Module::connect()?;
        module.open_session(settings)?;
        for (number, rule) in (1..).zip(rules) {
            let added = module.add_rule(rule);
            added.with_context(|| format!("rule {number} is refused"))?;
        }
        Ok(Self { module, lost: 0 })
    }

    /// Passes the oldest records to `take`, and returns how long to wait before the next call.
    pub(crate) fn read(&mut self, take: &mut impl FnMut(&Records)) -> Result<Duration> {
        let log = self.module.read_log().context("cannot read the log")?;
        let mut rest = &log[..];
        let records: Vec<_> = std::iter::from_fn(|| next_record(&mut rest)).collect();
        ensure!(rest.is_empty(), "the module's log has an unknown record");
        for (_, body, _) in &records {
            if let Body::Lost(lost) = body {
                self.lost += lost.count;
            }
        }
        take(&records);
        let is_behind = log.len() > MAX_REPLY / 2;
        Ok(if is_behind { Duration::ZERO } else { PAUSE })
    }

    /// Reads what has been logged so far. A process left in the background may never stop adding.
    pub(crate) fn drain(&mut self, take: &mut impl FnMut(&Records)) -> Result<()> {
        let start = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
        let mut has_more = true;
        while has_more {
            self.read(&mut |records| {
                has_more = records.last().is_some_and(|(head, ..)| head.time <= start);
                take(records);
            })?;
        }
        Ok(())
    }

    /// Ends the session, and returns its rules with their counts.
    pub(crate) fn close(mut self) -> Result<Vec<Rule>> {
        self.module.rules()
    }
}
