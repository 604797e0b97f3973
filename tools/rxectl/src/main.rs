// SPDX-License-Identifier: GPL-2.0

//! Runs RDMA programs on rxe_rs with checks, a NIC's limits or injected faults.

/// Prints a line to stderr in one write, so that the command's output cannot split it.
macro_rules! say {
    ($($argument:tt)*) => {{
        let line = format!("rxectl: {}\n", format_args!($($argument)*));
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

mod child;
mod cli;
// The module uses the rest.
#[allow(dead_code)]
#[path = "../../../rxe_rs/control/mod.rs"]
mod control;
mod devices;
mod fired;
mod generate;
mod inject;
mod module;
mod netlink;
mod pcap;
mod profile;
mod run;
mod seed;
mod session;
mod status;
mod strict;
mod sweep;
mod syntax;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use cli::Cli;

/// The exit status if rxectl itself fails, as for env(1) and timeout(1).
const OWN_FAILURE: u8 = 125;

fn dispatch() -> Result<ExitCode> {
    if child::is_launcher() {
        return child::launch();
    }
    let out = &mut io::stdout();
    match Cli::parse() {
        Cli::Run(_) | Cli::Sweep(_) if child::has_any() => return child::restart_childless(),
        Cli::Run(options) => return run::run(&options),
        Cli::Sweep(options) => return sweep::sweep(&options, out),
        Cli::Inject(command) => inject::inject(&command, out)?,
        Cli::Status(options) => status::status(&options, out)?,
        Cli::Rules => out.write_all(strict::describe_rules().as_bytes())?,
        Cli::Profiles => out.write_all(profile::describe().as_bytes())?,
        Cli::Generate { directory } => generate::generate(&directory)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    dispatch().unwrap_or_else(|error| {
        // A reader such as head(1) has seen enough.
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            say!("{error:#}");
        }
        OWN_FAILURE.into()
    })
}
