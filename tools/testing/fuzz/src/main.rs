// SPDX-License-Identifier: GPL-2.0

//! Usage: rxe-fuzz packets|frames|wqes|commands [LIBFUZZER_ARGUMENT]...
//!
//! Each fuzzer reads its input as a script. A panic, an overflow, a hang or a broken invariant is a
//! finding.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

extern crate kernel as zerocopy;
extern crate pin_init;
extern crate zerocopy_derive;

// The fuzzers use only a part of what they share with the module and the simulator.
#[allow(dead_code)]
mod datapath;
#[allow(dead_code)]
#[path = "../../sim/src/endpoint.rs"]
mod endpoint;
#[allow(dead_code)]
#[path = "../../sim/src/host.rs"]
mod host;
#[allow(dead_code, unused_imports, unsafe_code)]
mod os;
#[allow(dead_code)]
#[path = "../../sim/src/packet.rs"]
mod packet;
#[allow(dead_code)]
#[path = "../../../../rxe_rs/roce/mod.rs"]
mod roce;
#[allow(dead_code)]
mod verbs;

mod frames;
mod input;
#[allow(unsafe_code)]
mod libfuzzer;
mod packets;

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1).peekable();
    let target = match arguments.peek().map(String::as_str) {
        Some("packets") => packets::fuzz,
        Some("frames") => frames::fuzz,
        Some("wqes") => verbs::wqes::fuzz,
        Some("commands") => verbs::commands::fuzz,
        _ => {
            eprintln!("usage: rxe-fuzz packets|frames|wqes|commands [LIBFUZZER_ARGUMENT]...");
            return ExitCode::FAILURE;
        }
    };
    libfuzzer::run(arguments, target)
}
