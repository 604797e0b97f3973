// SPDX-License-Identifier: GPL-2.0

//! `rxectl sweep`: fails each verb and kind of request of a command in turn.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure, Context, Result};
use nix::sys::signal::{SigSet, Signal, Signal::*};

use crate::child::{self, Child, Event};
use crate::cli::Sweep;
use crate::control::abi::{Body, Mode, Opcode, Settings, Verb};
use crate::session::{Records, Session};
use crate::syntax::{self, Scope};
use crate::{profile, table};

const CRASHES: [Signal; 7] = [SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];

/// Something that the command uses, and that can fail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Verb(Verb),
    Request(Opcode),
}

impl Target {
    fn of(record: &Body) -> Option<Self> {
        match record {
            Body::Called(call) => Verb::from_code(call.verb).map(Self::Verb),
            Body::SendPosted(send) => Opcode::from_code(send.opcode).map(Self::Request),
            // A receive that was only flushed cannot fail in another way.
            Body::ReceiveDone(done) if done.status == 0 => Some(Self::Request(Opcode::Receive)),
            _ => None,
        }
    }

    /// The rule that fails its first use.
    fn rule(self) -> String {
        match self {
            Self::Verb(verb) => format!("fail=ENOMEM verb={} nth=1", verb.name()),
            Self::Request(opcode) => format!("status=general_err opcode={} nth=1", opcode.name()),
        }
    }
}

/// How a run has ended, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Crashed(Signal),
    Hung,
    Succeeded,
    /// The fault did not happen, so the run says nothing about it.
    NeverFired,
    Failed,
}

impl Outcome {
    /// `status` is missing if the time ran out.
    fn of(status: Option<ExitStatus>, orphan_signals: SigSet) -> Self {
        let is_crash = |&signal: &Signal| {
            let number = Some(signal as i32);
            // A shell tells of its child's signal in its own status.
            let relayed = |status: ExitStatus| status.code().map(|code| code - 128);
            status.is_some_and(|status| status.signal() == number || relayed(status) == number)
                || orphan_signals.contains(signal)
        };
        match (CRASHES.into_iter().find(is_crash), status) {
            (Some(signal), _) => Self::Crashed(signal),
            (None, None) => Self::Hung,
            (None, Some(status)) if status.success() => Self::Succeeded,
            (None, Some(_)) => Self::Failed,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Crashed(signal) => format!("crashed ({signal})"),
            Self::Hung => "hung".into(),
            Self::Succeeded => "succeeded regardless".into(),
            Self::NeverFired => "never fired".into(),
            Self::Failed => "failed cleanly".into(),
        }
    }
}

/// Runs the command in `session`, and then ends all that is left of it.
fn attempt(
    words: &[OsString],
    output: fn() -> Stdio,
    limit: Duration,
    session: &mut Session,
    take: &mut impl FnMut(&Records),
) -> Result<Outcome> {
    let mut command = child::command(words);
    // In a group of its own, a script's `kill 0` spares the sweep.
    command.process_group(0).stdin(Stdio::null());
    let mut child = Child::spawn(command.stdout(output()).stderr(output()))?;
    let start = Instant::now();
    let mut watch = || loop {
        let pause = session.read(take)?;
        let event = child.wait(pause)?;
        if event.is_some() || start.elapsed() >= limit {
            return anyhow::Ok(event);
        }
    };
    let ending = watch();
    child.kill_all()?;
    let status = match ending? {
        Some(Event::Signal { signal, .. }) => child::end_by(signal),
        Some(Event::Ended(status)) => Some(status),
        None => None,
    };
    session.drain(take)?;
    Ok(Outcome::of(status, child.orphan_signals))
}

fn settings(modes: u64) -> Result<Settings> {
    let limits = profile::settings(None).context("no default settings")?;
    Ok(Settings {
        modes,
        seed: 0,
        ..limits
    })
}

/// The first run, which has no fault and shows its output.
fn discover(options: &Sweep) -> Result<BTreeSet<Target>> {
    let mut session = Session::open(&settings(Mode::Log.bit())?, &[])?;
    let mut targets = BTreeSet::new();
    let mut take = |records: &Records| {
        targets.extend(records.iter().filter_map(|(_, body, _)| Target::of(body)));
    };
    say!("running the command without a fault");
    let limit = options.timeout.unwrap_or(Duration::MAX);
    let output = || io::stderr().into();
    match attempt(&options.command, output, limit, &mut session, &mut take)? {
        Outcome::Succeeded => ensure!(!targets.is_empty(), "the command used no device of rxe_rs"),
        Outcome::Failed => bail!("the command failed even without a fault"),
        other => bail!("the command {} even without a fault", other.describe()),
    }
    if let lost @ 1.. = session.lost {
        say!("{lost} records were lost, so a verb or a kind of request may be left out");
    }
    Ok(targets)
}

fn try_fault(rule: &str, words: &[OsString], limit: Duration) -> Result<Outcome> {
    let rules = syntax::parse_all(&[rule.into()], Scope::Session)?;
    let mut session = Session::open(&settings(0)?, &rules)?;
    let outcome = attempt(words, Stdio::null, limit, &mut session, &mut |_| ())?;
    let fired = session.close()?.iter().any(|rule| rule.fired > 0);
    Ok(if fired { outcome } else { Outcome::NeverFired })
}

/// Lists all runs but those that failed cleanly, and returns how many of them are findings.
fn conclude(runs: &[(Outcome, String)], words: &[OsString], out: &mut impl Write) -> Result<usize> {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let command = shlex::try_join(words.iter().map(|word| &**word))?;
    let listed = runs.iter().filter(|run| run.0 != Outcome::Failed);
    let rows = listed.map(|(outcome, rule)| {
        let replay = format!("rxectl run --inject '{rule}' -- {command}");
        [outcome.describe(), replay]
    });
    table::write(out, rows)?;
    let clean = runs.iter().filter(|run| run.0 == Outcome::Failed).count();
    writeln!(out, "{clean} of {} runs failed cleanly", runs.len())?;
    Ok(runs.iter().filter(|it| it.0 < Outcome::NeverFired).count())
}

pub(crate) fn sweep(options: &Sweep, out: &mut impl Write) -> Result<ExitCode> {
    let start = Instant::now();
    let targets = discover(options)?;
    let derived = Duration::from_secs((3 * start.elapsed()).as_secs() + 5);
    let limit = options.timeout.unwrap_or(derived);
    let (total, time) = (targets.len(), humantime::format_duration(limit));
    say!("{total} faults to try, for at most {time} each");
    let mut runs = Vec::new();
    for (number, target) in (1..).zip(targets) {
        let rule = target.rule();
        let outcome = try_fault(&rule, &options.command, limit)?;
        say!("[{number}/{total}] {rule}: {}", outcome.describe());
        runs.push((outcome, rule));
    }
    runs.sort_by_key(|run| run.0);
    let findings = conclude(&runs, &options.command, out)?;
    Ok(u8::from(findings > 0).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_seen_through_a_shell_and_in_an_orphan() {
        let exited = |code: i32| Some(ExitStatus::from_raw(code << 8));
        let killed = |signal: Signal| Some(ExitStatus::from_raw(signal as i32));
        for (status, orphan, outcome) in [
            (exited(0), None, Outcome::Succeeded),
            (exited(1), None, Outcome::Failed),
            (killed(SIGTERM), None, Outcome::Failed),
            (None, Some(SIGTERM), Outcome::Hung),
            (killed(SIGSEGV), None, Outcome::Crashed(SIGSEGV)),
            (exited(134), None, Outcome::Crashed(SIGABRT)),
            (None, Some(SIGBUS), Outcome::Crashed(SIGBUS)),
        ] {
            assert_eq!(Outcome::of(status, SigSet::from_iter(orphan)), outcome);
        }
    }

    #[test]
    fn every_target_has_a_valid_rule() {
        let verbs = Verb::ALL.iter().copied().map(Target::Verb);
        let requests = Opcode::ALL.iter().filter(|&&opcode| opcode < Opcode::Ack);
        for target in verbs.chain(requests.copied().map(Target::Request)) {
            syntax::parse_all(&[target.rule()], Scope::Session).unwrap();
        }
    }
}
