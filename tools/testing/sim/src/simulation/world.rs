// SPDX-License-Identifier: GPL-2.0

//! One run: two nodes, their applications and the clock.

use std::mem::take;

use super::model::{Fate, Model};
use super::network::{Faults, Link};
use super::workload::{self, INBOX, MAX_LEN, MEMORY_LEN};
use crate::endpoint::{Config, Endpoint};
use crate::host::{Memory, Output, QUEUES};
use crate::packet::{flow, Packet};
use crate::random::Random;
use crate::roce::counter::Counter;
use crate::roce::header::Header;
use crate::roce::ip_udp::FlowKey;
use crate::roce::number::{Key, Mtu, Psn};
use crate::roce::opcode::{ImmOrInv, Operation, Transport};
use crate::roce::qp::{Event, Next, State};
use crate::roce::time::{ack_timeout, Nanos};
use crate::roce::work::{Receive, Status};

/// Faults pause after this many ACK timeouts without a completion, before the retries are used up.
const PATIENCE: Nanos = 4;
/// Many times what any run needs. A run that exceeds it is in a livelock.
const MAX_STEPS: u32 = 1_000_000;

struct Node {
    endpoint: Endpoint,
    /// Of the requests that this node sends.
    model: Model,
    inbound: Link,
    posted: u64,
    /// The first PSN and the length in packets of each READ request that it has sent.
    reads: Vec<(Psn, u32)>,
    last_completion: Nanos,
    /// When the application and the two halves run next, if no packet comes.
    application_at: Option<Nanos>,
    sender_at: Option<Nanos>,
    responder_at: Option<Nanos>,
}

#[derive(Debug)]
struct Scenario {
    config: Config,
    flow: FlowKey,
    faults: Faults,
    latency: Nanos,
    /// For each node.
    requests: u64,
    depth: usize,
    max_budget: u64,
    /// The chance in percent that a receive is posted in good time.
    punctuality: u64,
    /// How many more times a node breaks the connection, and the mean number of steps before it does.
    breaks: u32,
    steps_to_break: u64,
}

impl Scenario {
    fn random(transport: Transport, random: &mut Random) -> Self {
        let psns = [random.word(), 0xff_ffff - random.below(200) as u32];
        let mut config = Config::new(transport, random.pick(&psns));
        config.slots = 1 << random.below(8);
        config.shares_receives |= transport != Transport::Uc && random.percent(20);
        config.attributes.mtu = random.pick(&Mtu::ALL);
        config.attributes.timeout = random.pick(&[0, 10, 12, 14, 14, 18]);
        config.attributes.min_rnr_timer = random.pick(&[1, 5, 12, 16]);
        config.attributes.max_rd_atomic = random.pick(&[1, 2, 3, 16]);
        config.max_dest_rd_atomic =
            usize::from(config.attributes.max_rd_atomic) + random.pick(&[0, 0, 3]);
        config.max_held = random.pick(&[0, 3, 1000, 1000]);
        let faults = match config.attributes.timeout {
            // Without a timeout nothing recovers a loss, and nothing hides a missing ACK.
            0 => Faults::stalls(),
            // Delays far below the timeout are no reason to send anything again.
            18 => {
                config.attributes.retry_count = random.pick(&[0, 7]);
                Faults::stalls()
            }
            _ => Faults::random(random),
        };
        Self {
            config,
            flow: flow(random.percent(50)),
            faults,
            latency: random.pick(&[1_000, 20_000, 500_000]),
            requests: 20 + random.below(100),
            depth: random.pick(&[1, 4, 32, 128]),
            max_budget: random.pick(&[1, 4, 64, 500]),
            punctuality: random.pick(&[10, 70, 100]),
            breaks: random.pick(&[0, 0, 1, 3]),
            steps_to_break: random.pick(&[10, 100, 1000]),
        }
    }
}

pub struct World {
    scenario: Scenario,
    nodes: [Node; 2],
    random: Random,
    now: Nanos,
    /// Set while the connection is broken.
    reconnect_at: Option<Nanos>,
    trace: bool,
}

impl World {
    pub fn new(transport: Transport, seed: u64, trace: bool) -> Self {
        let mut random = Random(seed);
        let scenario = Scenario::random(transport, &mut random);
        if trace {
            println!("{scenario:#?}");
        }
        let configs = [scenario.config, scenario.config.mirrored()];
        let memories = [(); 2].map(|()| random.bytes(MEMORY_LEN));
        let nodes = [0, 1].map(|me| Node {
            endpoint: Endpoint::new(&configs[me], Memory::Bytes(memories[me].clone())),
            model: Model::new(configs[me], &memories[me], &memories[1 - me]),
            inbound: Link::new(scenario.latency),
            posted: 0,
            reads: Vec::new(),
            last_completion: 0,
            application_at: Some(0),
            sender_at: None,
            responder_at: None,
        });
        Self {
            scenario,
            nodes,
            random,
            now: 0,
            reconnect_at: None,
            trace,
        }
    }

    /// Runs until nothing is left to happen, and returns the sums of the nodes' counters.
    pub fn run(mut self) -> Vec<u64> {
        let mut steps = 0;
        while let Some(next) = self.next_event() {
            steps += 1;
            assert!(steps < MAX_STEPS, "the run does not end");
            // Running late gathers packets into bursts.
            self.now = self.now.max(next) + self.random.below(self.scenario.latency / 4);
            if self.reconnect_at.take_if(|at| *at <= self.now).is_some() {
                self.reconnect();
            }
            for me in 0..2 {
                self.perhaps_break(me);
                self.step(me);
                self.check_flushed(me);
            }
        }
        for node in &self.nodes {
            node.model.check_end();
            assert_eq!(node.posted, self.scenario.requests, "a drain never ended");
        }
        let [a, b] = self.nodes.map(|node| node.endpoint.machine.counters);
        a.iter().zip(b).map(|(a, b)| a + b).collect()
    }

    fn next_event(&self) -> Option<Nanos> {
        let times = |n: &Node| {
            [
                n.application_at,
                n.sender_at,
                n.responder_at,
                n.inbound.next_arrival(),
            ]
        };
        let times = self.nodes.iter().flat_map(times);
        times.chain([self.reconnect_at]).flatten().min()
    }

    /// Resets a node, or moves it to the error state. Its peer is not told, and carries on.
    fn perhaps_break(&mut self, me: usize) {
        let scenario = &mut self.scenario;
        if scenario.breaks == 0 || self.random.below(scenario.steps_to_break) != 0 {
            return;
        }
        scenario.breaks -= 1;
        // The longest is time enough for the peer to use up its retries.
        let timeout = ack_timeout(scenario.config.attributes.timeout).unwrap_or(1);
        let longest = self.random.pick(&[1, 10 * scenario.latency, 50 * timeout]);
        self.reconnect_at = Some(self.now + self.random.below(longest));
        if self.is_alive(me) && self.random.percent(50) {
            self.nodes[me].endpoint.machine.state = State::Error;
            self.befall(me, Fate::Failed(Status::Flushed));
        } else {
            self.nodes[me].endpoint.reset();
            self.befall(me, Fate::Reset);
        }
    }

    fn befall(&mut self, me: usize, fate: Fate) {
        self.log(me, "!", || format!("{fate:?}"));
        self.nodes[1 - me].model.responder = fate;
        let node = &mut self.nodes[me];
        node.model.requester = fate;
        (node.sender_at, node.responder_at) = (Some(self.now), Some(self.now));
    }

    fn is_alive(&self, me: usize) -> bool {
        self.nodes[me].model.requester == Fate::Alive
    }

    fn check_flushed(&self, me: usize) {
        let node = &self.nodes[me];
        let idle = node.sender_at.or(node.responder_at).is_none();
        if idle && node.endpoint.machine.state == State::Error {
            node.model.check_requests_flushed();
            self.nodes[1 - me].model.check_receives_flushed();
        }
    }

    /// Resets both nodes and starts afresh, among the packets of the old connection.
    fn reconnect(&mut self) {
        let config = &mut self.scenario.config;
        config.psn = config
            .psn
            .plus((1 << 20) + self.random.below(1 << 20) as u32);
        let configs = [*config, config.mirrored()];
        let memories = self.nodes.each_ref().map(|node| {
            let memory = &node.endpoint.machine.memory;
            memory.read(0, MEMORY_LEN as u32).unwrap()
        });
        for (me, config) in configs.into_iter().enumerate() {
            let node = &mut self.nodes[me];
            node.endpoint.reset();
            node.endpoint.machine.receives = Default::default();
            node.endpoint.connect(config.psn);
            node.model = Model::new(config, &memories[me], &memories[1 - me]);
            node.application_at = Some(self.now);
            // A UC or UD responder takes any PSN, so wait until the old packets have left the
            // network.
            if !config.attributes.transport.is_reliable() {
                node.inbound.clear();
            }
            self.log(me, "!", || format!("connected at {:?}", config.psn));
        }
    }

    /// A half runs only when the kernel would run it, so a wrong [`Next`] shows as a hang.
    fn step(&mut self, me: usize) {
        let now = self.now;
        let due = |at: &mut Option<Nanos>| at.take_if(|at| *at <= now).is_some();
        if due(&mut self.nodes[me].application_at) && self.is_alive(me) {
            self.post_receives(me);
            self.post_sends(me);
        }
        let (mut requests, mut responses) = (Vec::new(), Vec::new());
        while let Some(datagram) = self.nodes[me].inbound.receive(now) {
            match Packet::decode(&datagram) {
                Ok(packet) if packet.header.opcode.operation.is_response() => {
                    responses.push(packet)
                }
                Ok(packet) => requests.push(packet),
                Err(counter) => self.nodes[me].endpoint.machine.counters[counter as usize] += 1,
            }
        }
        for packet in requests.iter().chain(&responses) {
            self.log(me, "<", || describe(&packet.header));
        }
        if due(&mut self.nodes[me].responder_at) || !requests.is_empty() {
            self.nodes[1 - me].model.arrive(&requests);
            let budget = self.budget();
            let next = self.nodes[me].endpoint.run_responder(now, requests, budget);
            self.nodes[me].responder_at = self.deadline(next);
            for output in self.transmit(me) {
                self.nodes[1 - me].model.check_responder(output);
            }
        }
        if due(&mut self.nodes[me].sender_at) || !responses.is_empty() {
            let budget = self.budget();
            let node = &mut self.nodes[me];
            node.endpoint.machine.released =
                node.model.first_needed(self.scenario.faults.is_lossless());
            let next = node.endpoint.run_sender(now, responses, budget);
            self.nodes[me].sender_at = self.deadline(next);
            for output in self.transmit(me) {
                self.poll_completion(me, output);
            }
        }
    }

    fn budget(&mut self) -> u32 {
        self.random.below(self.scenario.max_budget + 1) as u32
    }

    fn deadline(&self, next: Next) -> Option<Nanos> {
        match next {
            Next::Idle => None,
            Next::Soon => Some(self.now),
            Next::At(time) => Some(time),
        }
    }

    fn wake_application(&mut self, me: usize) {
        let delay = self.random.below(4 * self.scenario.latency);
        self.nodes[me]
            .application_at
            .get_or_insert(self.now + delay);
    }

    fn poll_completion(&mut self, me: usize, output: Output) {
        let node = &mut self.nodes[me];
        if output == Output::Raised(Event::Drained) {
            assert_eq!(node.endpoint.machine.state, State::SendDrain);
            node.endpoint.machine.state = State::ReadyToSend;
            node.sender_at = Some(self.now);
        } else if output == Output::Entered(State::Error) {
            assert!(!self.is_alive(1 - me), "gave up on a peer that is alive");
            self.befall(me, Fate::Failed(Status::RetryExceeded));
        } else {
            node.model.check_requester(output);
            node.last_completion = self.now;
        }
        self.wake_application(me);
    }

    fn post_sends(&mut self, me: usize) {
        let [a, b] = &mut self.nodes;
        let (node, peer) = if me == 0 { (a, b) } else { (b, a) };
        let scenario = &self.scenario;
        let attributes = node.endpoint.sender.attributes;
        let mut batch = 1 + self.random.below(scenario.depth as u64);
        while batch > 0
            && node.posted < scenario.requests
            && node.model.outstanding() < scenario.depth
        {
            if node.model.outstanding() == 0 {
                node.last_completion = self.now;
            }
            let (mut request, buffer) =
                workload::request(node.posted, &attributes, &mut self.random);
            node.model.post(&mut request, buffer);
            if request.imm_or_inv == ImmOrInv::Invalidate {
                peer.endpoint.machine.keys.push(Key(request.imm_or_rkey));
            }
            if self.trace {
                println!("{:>12} {me} post {request:?}", self.now);
            }
            node.endpoint.machine.sends.push_back((request, buffer));
            if self.random.percent(2) {
                node.endpoint.machine.state = State::SendDrain;
                node.endpoint.sender.announce_drained = true;
            }
            (node.posted, batch) = (node.posted + 1, batch - 1);
            node.sender_at = Some(self.now);
        }
        if self.lacks_receives(1 - me) {
            self.wake_application(1 - me);
        }
    }

    fn lacks_receives(&self, me: usize) -> bool {
        let model = &self.nodes[1 - me].model;
        model.receives_posted != model.receives_wanted
    }

    fn post_receives(&mut self, me: usize) {
        for queue in 0..QUEUES {
            let model = &self.nodes[1 - me].model;
            for wr_id in model.receives_posted[queue]..model.receives_wanted[queue] {
                if !self.random.percent(self.scenario.punctuality) {
                    break;
                }
                let receive = Receive {
                    wr_id,
                    capacity: MAX_LEN,
                    defect: None,
                };
                self.nodes[me].endpoint.machine.receives[queue].push_back((receive, INBOX));
                self.nodes[1 - me].model.receives_posted[queue] += 1;
            }
        }
        if self.lacks_receives(me) {
            self.wake_application(me);
        }
    }

    fn faults(&self) -> Faults {
        let timeout = ack_timeout(self.scenario.config.attributes.timeout);
        let stalled = |node: &Node| {
            let silence = self.now - node.last_completion;
            node.model.outstanding() > 0 && timeout.is_some_and(|time| silence > PATIENCE * time)
        };
        if self.nodes.iter().any(stalled) {
            Faults::default()
        } else {
            self.scenario.faults
        }
    }

    /// On a lossless link, no request that the peer has taken is sent again.
    fn check_needed(&self, me: usize, header: &Header) {
        let opcode = header.opcode;
        let is_request = opcode.transport.is_reliable() && !opcode.operation.is_response();
        if is_request && self.scenario.faults.is_lossless() && self.is_alive(1 - me) {
            let expected = self.nodes[1 - me].endpoint.responder.expected_psn();
            assert!(
                !header.psn.is_behind(expected),
                "an answered request was sent again"
            );
        }
    }

    /// rdma_rxe refuses a duplicate READ that starts before an earlier duplicate of the same request.
    /// So one that starts within its request must leave nothing before it unacknowledged.
    fn check_duplicate(&mut self, me: usize, header: &Header) {
        let node = &mut self.nodes[me];
        if header.opcode.operation != Operation::Read {
            return;
        }
        let packets = self.scenario.config.attributes.mtu.packets(header.reth.len);
        let is_within = |&(first, len): &(Psn, u32)| (1..len).contains(&header.psn.since(first));
        if node.reads.iter().any(is_within) {
            assert_eq!(header.psn, node.endpoint.sender.progress().unacknowledged);
        }
        node.reads.push((header.psn, packets));
    }

    /// Puts a node's packets on the wire, and returns its other outputs.
    fn transmit(&mut self, me: usize) -> Vec<Output> {
        let mut outputs = take(&mut self.nodes[me].endpoint.machine.outputs);
        outputs.retain(|output| {
            let Output::Packet(packet) = output else {
                self.log(me, "=", || match output {
                    Output::Stored(address, data) => format!("store {address}+{}", data.len()),
                    _ => format!("{output:?}"),
                });
                return true;
            };
            self.log(me, ">", || describe(&packet.header));
            assert!(self.is_alive(me), "a packet from a queue pair that is down");
            self.check_needed(me, &packet.header);
            self.check_duplicate(me, &packet.header);
            let endpoint = &mut self.nodes[me].endpoint;
            assert_eq!(packet.header.destination, endpoint.sender.attributes.peer);
            endpoint.machine.counters[Counter::SentPackets as usize] += 1;
            let datagram = packet.encode(&self.scenario.flow, self.random.word() as u16);
            let faults = self.faults();
            self.nodes[1 - me]
                .inbound
                .send(self.now, &datagram, faults, &mut self.random);
            false
        });
        outputs
    }

    fn log(&self, me: usize, mark: &str, text: impl FnOnce() -> String) {
        if self.trace {
            println!("{:>12} {me} {mark} {}", self.now, text());
        }
    }
}

fn describe(header: &Header) -> String {
    let (opcode, psn, len) = (header.opcode, header.psn.get(), header.payload_len);
    let remark = match header.ack_request {
        _ if opcode.operation.is_response() => format!("{:?}", header.syndrome),
        true => "ask".into(),
        false => String::new(),
    };
    format!(
        "{:?} {:?} {psn} len={len} {remark}",
        opcode.operation, opcode.position
    )
}
