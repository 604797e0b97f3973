// SPDX-License-Identifier: GPL-2.0

//! Timelines: scripts of what happens to one queue pair, and of all that it does in return.
//!
//! Inputs on adjacent lines form a burst. The lines after them list its outputs, all and in order.
//!
//! | Input | |
//! |---|---|
//! | `< OPCODE PSN FIELDS` | a packet arrives; PSNs count from the connection's first |
//! | `cnp` | a CNP arrives |
//! | `post ID VERB FIELDS`, `recv ID FIELDS` | work is posted |
//! | `wait NANOSECONDS` | time passes; otherwise it stands still |
//! | `state STATE [announce]` | the owner changes the state |
//! | `revoke KEY` | a region is deregistered |
//! | `release ID` | the buffers of the requests up to this one are deregistered |
//! | `absent ADDRESS AGE`, `present` | a page fault has taken AGE nanoseconds so far, or has ended |
//! | `budget N` | this burst may send only N packets |
//! | `slots N` | N requests may be in progress from now on |
//!
//! | Output | |
//! |---|---|
//! | `> OPCODE PSN FIELDS` | a packet leaves |
//! | `= ...` | a store, a completion, an event or a change of state |
//! | `.` | nothing at all |
//!
//! `count COUNTER N` checks a counter. `data=A+N` is the N bytes that memory first held at A.

mod completer;
mod congestion;
mod huge;
mod losses;
mod notation;
mod paging;
mod probes;
mod reordering;
mod replies;
mod requester;
mod responder;
mod retries;
mod states;
mod unreliable;
mod xrc;

use std::mem::take;

use crate::endpoint::{Config, Endpoint};
use crate::host::Memory;
use crate::packet::{flow, Packet};
use crate::roce::counter::Counter;
use crate::roce::number::Key;
use crate::roce::opcode::Transport;
use crate::roce::qp::{Next, State};
use crate::roce::time::Nanos;
use notation::{Line, PATTERN};

/// Each script also runs with the PSN wrapping at each of its first packets.
const FIRST_PSNS: [u32; 6] = [0, 0x7f_ffff, 0xff_fffc, 0xff_fffd, 0xff_fffe, 0xff_ffff];

const RC: &[Transport] = &[Transport::Rc];
const XRC: &[Transport] = &[Transport::Xrc];
const UC: &[Transport] = &[Transport::Uc];
const UD: &[Transport] = &[Transport::Ud];
const RELIABLE: &[Transport] = &[Transport::Rc, Transport::Xrc];

struct Timeline {
    config: Config,
    endpoint: Endpoint,
    now: Nanos,
    /// What the sending half asked for last.
    next: Next,
    burst: Vec<Packet>,
    budget: Option<u32>,
}

/// Calls `test` for each transport and first PSN.
fn each(transports: &[Transport], configure: impl Fn(&mut Config), test: impl Fn(&mut Timeline)) {
    for &transport in transports {
        for psn in FIRST_PSNS {
            let mut config = Config::new(transport, psn);
            // So that XRC's errors look like RC's. The tests of shared queues turn it on.
            config.shares_receives = false;
            configure(&mut config);
            test(&mut Timeline {
                config,
                endpoint: Endpoint::new(&config, Memory::Bytes(PATTERN.clone())),
                now: 0,
                next: Next::Idle,
                burst: Vec::new(),
                budget: None,
            });
        }
    }
}

fn play_with(transports: &[Transport], configure: impl Fn(&mut Config), script: &str) {
    each(transports, configure, |timeline| timeline.play(script));
}

fn play(transports: &[Transport], script: &str) {
    play_with(transports, |_| {}, script);
}

impl Timeline {
    fn play(&mut self, script: &str) {
        let is_output = |line: &&str| line.starts_with(['>', '=', '.']);
        let mut lines = script
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .peekable();
        while let Some(line) = lines.next() {
            if let Some(expected) = line.strip_prefix("count ") {
                let (name, value) = expected.split_once(' ').unwrap();
                let index = Counter::NAMES.iter().position(|n| n.to_str() == Ok(name));
                let found = self.endpoint.machine.counters[index.unwrap()];
                assert_eq!(found.to_string(), value, "{name}");
                continue;
            }
            self.input(&Line::new(line));
            let mut expected: Vec<_> = std::iter::from_fn(|| lines.next_if(is_output)).collect();
            if expected.is_empty() {
                assert!(
                    lines.peek().is_some_and(|next| !next.starts_with("count ")),
                    "'{line}' expects nothing"
                );
                continue;
            }
            expected.retain(|&line| line != ".");
            let (transport, psn) = (self.config.attributes.transport, self.config.psn);
            assert_eq!(
                self.run(),
                expected,
                "after '{line}', over {transport:?} from {psn:x?}"
            );
        }
    }

    fn input(&mut self, line: &Line) {
        let machine = &mut self.endpoint.machine;
        match line.word(0) {
            "<" => {
                let datagram = line.packet(&self.config).encode(&flow(true), 0);
                self.burst.push(Packet::decode(&datagram).unwrap());
            }
            "cnp" => self.burst.push(Packet::cnp(self.config.attributes.number)),
            "post" => machine.sends.push_back(line.request(&self.config)),
            "recv" => machine.receives[line.queue()].push_back(line.receive()),
            "wait" => self.now += line.number(1),
            "release" => machine.released = line.number(1) + 1,
            "absent" => {
                machine.absent = line.number(1)..line.number(1) + 1;
                machine.fault_age = line.number(2);
            }
            "present" => machine.absent = 0..0,
            "budget" => self.budget = Some(line.number(1) as u32),
            "slots" => self.endpoint.resize_window(line.number(1) as usize),
            "revoke" => machine
                .keys
                .retain(|&key| key != Key(line.number(1) as u32)),
            "state" => {
                let mut states = (0..).map_while(State::from_code);
                machine.state = states.find(|s| format!("{s:?}") == line.word(1)).unwrap();
                self.endpoint.sender.announce_drained = line.has("announce");
            }
            other => panic!("'{other}' is no input"),
        }
    }

    /// Runs both halves on the burst, and returns their outputs in the scripts' notation.
    fn run(&mut self) -> Vec<String> {
        let (mut responses, mut requests): (Vec<_>, Vec<_>) = take(&mut self.burst)
            .into_iter()
            .partition(Packet::is_for_sender);
        let limit = self.budget.take();
        let budget = limit.unwrap_or(64);
        loop {
            let state = self.endpoint.machine.state;
            self.next = self
                .endpoint
                .run_sender(self.now, take(&mut responses), budget);
            let next = self
                .endpoint
                .run_responder(self.now, take(&mut requests), budget);
            let again = [self.next, next].contains(&Next::Soon) && limit.is_none();
            if !again && state == self.endpoint.machine.state {
                break;
            }
        }
        let outputs = take(&mut self.endpoint.machine.outputs);
        outputs
            .iter()
            .map(|output| notation::describe(output, &self.config))
            .collect()
    }

    /// Lets timers fire until one has an output, and returns that.
    fn next_timer(&mut self) -> Vec<String> {
        loop {
            let Next::At(time) = self.next else {
                panic!("no timer is running");
            };
            assert!(time > self.now, "a timer is set in the past");
            self.now = time;
            let outputs = self.run();
            if !outputs.is_empty() {
                return outputs;
            }
        }
    }

    fn counter(&self, counter: Counter) -> u64 {
        self.endpoint.machine.counters[counter as usize]
    }
}
