// SPDX-License-Identifier: GPL-2.0

//! The command line. The help, the man pages and the completions are made from it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand, ValueHint};

use crate::{profile, strict, syntax};

/// Find the bugs in RDMA programs that only hardware, or only production, would show
///
/// rxectl runs unmodified programs on the devices of the Soft-RoCE module rxe_rs. It reports their
/// misuses of the verbs, holds them to a NIC's limits, injects faults and captures packets. run,
/// sweep and inject need CAP_NET_ADMIN.
#[derive(Parser)]
#[command(version, disable_help_subcommand = true, max_term_width = 100)]
pub(crate) enum Cli {
    /// Run a command with checks, a NIC's limits, faults or a capture
    ///
    /// Only the command and its descendants are affected, and only until the command or rxectl
    /// ends. The exit status is the command's. If that is 0, it is 66 after a misuse, and 125 if
    /// rxectl has failed or missed something.
    #[command(after_long_help = syntax::help())]
    Run(Run),
    /// Fail each verb and kind of request of a command in turn
    ///
    /// The command runs once to show what it uses, and then once for each of those with its first
    /// use failing. The runs that crashed, hung or succeeded regardless are listed, and make the
    /// exit status 1.
    Sweep(Sweep),
    /// Inject faults for the whole machine: running programs, and kernel users
    #[command(subcommand)]
    Inject(Inject),
    /// Show the devices and QPs, and what each waits for
    Status(Status),
    /// List the misuses that strict mode reports
    Rules,
    /// List the NIC profiles
    Profiles,
    /// Write the man pages and the completions for bash, zsh and fish
    Generate {
        /// Where they go, laid out as under /usr/share
        #[arg(value_hint = ValueHint::DirPath)]
        directory: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct Run {
    /// Be the least forgiving device that the specification allows, and report misuses
    #[arg(long)]
    pub(crate) strict: bool,
    /// Do not report this misuse; `rxectl rules` lists them
    #[arg(
        long,
        value_name = "RULE",
        requires = "strict",
        hide_possible_values = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(strict::rule_names()))]
    pub(crate) allow: Vec<String>,
    /// Have the limits and features of this NIC family
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(profile::names()))]
    pub(crate) profile: Option<String>,
    /// Inject a fault, such as 'drop opcode=write nth=3'
    #[arg(long, value_name = "RULE", value_hint = ValueHint::Other)]
    pub(crate) inject: Vec<String>,
    /// Repeat the random choices of an earlier run
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    pub(crate) seed: Option<u64>,
    /// Write the packets of the command's QPs to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) pcap: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Sweep {
    /// When a run has hung, such as 30s [default: three times the first run, and 5s more]
    #[arg(long, value_name = "TIME", value_hint = ValueHint::Other)]
    #[arg(value_parser = syntax::duration)]
    pub(crate) timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Subcommand)]
pub(crate) enum Inject {
    /// Add rules, which stay until they are cleared
    #[command(after_long_help = syntax::help())]
    Add {
        /// Each is one argument, such as 'drop dev=rxe0 p=0.01'
        #[arg(required = true, value_name = "RULE", value_hint = ValueHint::Other)]
        rules: Vec<String>,
        /// Repeat the random choices of earlier rules
        #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
        seed: Option<u64>,
    },
    /// Show the rules, and how often each has matched and fired
    List,
    /// Remove all rules, and bring up the ports that they took down
    Clear,
}

#[derive(Args)]
pub(crate) struct Status {
    /// Show it again every second
    #[arg(long)]
    pub(crate) watch: bool,
    /// Print one line of JSON each time
    #[arg(long)]
    pub(crate) json: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_after_the_program_are_its_own() {
        <Cli as clap::CommandFactory>::command().debug_assert();
        let Cli::Run(run) = Cli::parse_from(["rxectl", "run", "app", "--strict"]) else {
            panic!("not run");
        };
        assert!(!run.strict);
        assert_eq!(run.command, ["app", "--strict"]);
    }
}
