// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs exchange random work, as real datagrams, over a faulty network.
//!
//! One seed decides a whole run. `SIM_SEEDS=n` runs the first n seeds of each transport, and
//! `SIM_SEED=n` replays one. If that fails, it prints all that happened.

mod model;
mod mpi;
mod network;
mod tags;
mod workload;
mod world;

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

/// Runs the seeds, which between them must raise each of the counters in `exercised`.
fn simulate(transport: Transport, exercised: &[Counter]) {
    if let Some(seed) = setting("SIM_SEED") {
        World::new(transport, seed, true).run();
        return;
    }
    let seeds = setting("SIM_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let mut missing = exercised.to_vec();
    for seed in 0..seeds {
        let counters = panic::catch_unwind(|| World::new(transport, seed, false).run())
            .unwrap_or_else(|_| panic!("{transport:?} failed; replay with: make sim SEED={seed}"));
        missing.retain(|&counter| counters[counter as usize] == 0);
    }
    assert!(
        seeds < DEFAULT_SEEDS || missing.is_empty(),
        "no seed reached {missing:?}"
    );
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
        ],
    );
}

#[test]
fn ud() {
    simulate(Transport::Ud, &[DropNoReceive, DropBadIcrc]);
}

#[test]
fn tag_matching() {
    use Sight::*;

    let seeds = match setting("SIM_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("SIM_SEEDS").unwrap_or(DEFAULT_SEEDS),
    };
    let mut missing = vec![
        Eager,
        LongEager,
        Rendezvous,
        Incomplete,
        ListedTooLate,
        DeletedTooLate,
        SyncWanted,
    ];
    for seed in seeds.clone() {
        let sights = panic::catch_unwind(|| Race::new(seed).run())
            .unwrap_or_else(|_| panic!("tag matching failed; replay with: make sim SEED={seed}"));
        missing.retain(|sight| !sights.contains(sight));
    }
    assert!(
        seeds.count() < DEFAULT_SEEDS as usize || missing.is_empty(),
        "no seed reached {missing:?}"
    );
}

#[test]
fn a_seed_decides_its_run() {
    let run = |seed| World::new(Transport::Rc, seed, false).run();
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}
