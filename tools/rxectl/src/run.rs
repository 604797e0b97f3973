// SPDX-License-Identifier: GPL-2.0

//! `rxectl run`: runs a command in a session, and hands the log to those who read it.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::child::{self, Child};
use crate::cli::Run;
use crate::control::abi::{Body, Mode, Settings};
use crate::devices::Devices;
use crate::pcap::Capture;
use crate::session::{Records, Session};
use crate::strict::Strict;
use crate::syntax::{self, Scope};
use crate::{fired, profile, seed, OWN_FAILURE};

/// The exit status after a misuse, as with ThreadSanitizer.
const MISUSE: u8 = 66;

fn settings(options: &Run, seed: u64) -> Result<Settings> {
    let limits = profile::settings(options.profile.as_deref()).context("no such profile")?;
    let mut modes = 0;
    if options.strict {
        modes |= Mode::Strict.bit() | Mode::Log.bit();
    }
    if options.pcap.is_some() {
        modes |= Mode::Capture.bit();
    }
    Ok(Settings {
        modes,
        seed,
        ..limits
    })
}

pub(crate) fn run(options: &Run) -> Result<ExitCode> {
    let seed = options.seed.unwrap_or_else(seed::choose);
    let mut rules = syntax::parse_all(&options.inject, Scope::Session)?;
    seed::distribute(seed, &mut rules);
    let mut session = Session::open(&settings(options, seed)?, &rules)?;
    let mut capture = options.pcap.as_deref().map(Capture::create).transpose()?;
    let strict = options.strict.then(|| Strict::new(&options.allow));
    let mut strict = strict.transpose()?;
    let mut devices = Devices::default();
    let mut firings = fired::Firings::new(&rules);

    let mut command = child::command(&options.command);
    command.envs(strict.as_ref().map(Strict::environment));
    let mut child = Child::spawn(&mut command)?;
    let mut take = |records: &Records| {
        for (head, body, data) in records {
            match (body, &mut capture) {
                (Body::Fired(fired), _) => firings.show(head, fired, &mut devices),
                (Body::Packet(packet), Some(capture)) => capture.add(head, packet, data),
                _ => (),
            }
        }
        if let Some(strict) = &mut strict {
            strict.take(records, &mut devices);
        }
    };
    let status = loop {
        let pause = session.read(&mut take)?;
        if let Some(status) = child.relay(pause)? {
            break status;
        }
    };
    session.drain(&mut take)?;

    let lost = session.lost;
    fired::summarize(&session.close()?, &mut devices);
    let misuses = strict.map_or(0, |strict| strict.finish(&mut devices, !status.success()));
    let captured = capture.map_or(Ok(()), Capture::finish);
    if let Err(error) = &captured {
        say!("{error:#}");
    }
    if lost > 0 {
        say!("{lost} records were lost, as the command outran rxectl; the results are incomplete");
    }
    let failed_strictly = options.strict && (misuses > 0 || !status.success());
    if options.seed.is_none() && (failed_strictly || rules.iter().any(seed::matters_to)) {
        seed::announce(seed);
    }
    Ok(match status.success() {
        true if misuses > 0 => MISUSE.into(),
        true if lost > 0 || captured.is_err() => OWN_FAILURE.into(),
        _ => child::end_like(status),
    })
}
