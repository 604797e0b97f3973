// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs exchange random work, as real datagrams, over a faulty network.
//!
//! One seed decides a whole run. `SIM_SEEDS=n` runs the first n seeds of each transport, and
//! `SIM_SEED=n` replays one. If a transport fails, it prints all that happened.

mod bottleneck;
mod model;
mod mpi;
mod network;
mod sharing;
mod tags;
mod workload;
mod world;

use std::fmt::Debug;
use std::{env, panic};

use crate::roce::counter::Counter::{self, *};
use crate::roce::opcode::Transport;
use tags::{Race, Sight};
use world::World;

const DEFAULT_SEEDS: u64 = 200;

fn setting(name: &str) -> Option<u64> {
    let value = env::var(name).ok().filter(|value| !value.is_empty())?;
    Some(
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number, not '{value}'")),
    )
}

/// Runs the seeds, which between them must come across all that is `wanted`.
///
/// `run` takes a seed and whether to trace it, and returns what it came across.
fn sweep<T: Clone + Debug + PartialEq>(
    wanted: &[T],
    run: impl Fn(u64, bool) -> Vec<T> + panic::RefUnwindSafe,
) {
    if let Some(seed) = setting("SIM_SEED") {
        run(seed, true);
        return;
    }
    let seeds = setting("SIM_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let mut missing = wanted.to_vec();
    for seed in 0..seeds {
        let seen = panic::catch_unwind(|| run(seed, false))
            .unwrap_or_else(|_| panic!("replay with: make sim SEED={seed}"));
        missing.retain(|item| !seen.contains(item));
    }
    assert!(
        seeds < DEFAULT_SEEDS || missing.is_empty(),
        "no seed reached {missing:?}"
    );
}

fn simulate(transport: Transport, exercised: &[Counter]) {
    sweep(exercised, |seed, trace| {
        let counters = World::new(transport, seed, trace).run();
        let raised = |counter: &Counter| counters[*counter as usize] > 0;
        exercised.iter().copied().filter(raised).collect()
    });
}

const RELIABLE: &[Counter] = &[
    DuplicateRequest,
    OutOfSequenceRequest,
    ReceivedRnr,
    ReceivedSequenceError,
    Retry,
    Probe,
    DropBadIcrc,
    DropStaleResponse,
    DropQpState,
    RetryExceeded,
];

#[test]
fn rc() {
    simulate(Transport::Rc, RELIABLE);
}

#[test]
fn xrc() {
    simulate(Transport::Xrc, RELIABLE);
}

#[test]
fn uc() {
    simulate(
        Transport::Uc,
        &[
            OutOfSequenceRequest,
            DropRefused,
            DropNoReceive,
            DropBadIcrc,
            DropQpState,
        ],
    );
}

#[test]
fn ud() {
    simulate(Transport::Ud, &[DropNoReceive, DropBadIcrc, DropQpState]);
}

#[test]
fn tag_matching() {
    sweep(Sight::ALL, |seed, _| Race::new(seed).run());
}

#[test]
fn a_seed_decides_its_run() {
    let run = |seed| World::new(Transport::Rc, seed, false).run();
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}
