// SPDX-License-Identifier: GPL-2.0

//! Several senders race their messages, over faulty links, against the additions, deletions and
//! syncs of one tag list, whose owner polls late.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::mem::take;
use std::rc::Rc;

use super::mpi::{Library, Message};
use super::network::{Faults, Link};
use crate::endpoint::{Config, Endpoint};
use crate::host::{Memory, Output, KEY};
use crate::packet::{flow, Packet};
use crate::random::Random;
use crate::roce::header::Reth;
use crate::roce::opcode::Transport;
use crate::roce::qp::State;
use crate::roce::tags::{Posting, TagList, TagSlot, Tagging};
use crate::roce::time::Nanos;
use crate::roce::work::{Receive, Received, Request, Status};

const MESSAGES: usize = 60;
const MAX_LEN: u32 = 1200;
/// Message `n` has this much of its sender's memory, from `n * ROOM` on: headers, and then data.
const ROOM: u64 = 2048;
const DATA: u64 = 32;
/// Each receive has a buffer of its own, in memory that is only written to.
const ORDINARY: u64 = 1 << 40;
const TICK: Nanos = 20_000;
const MASKS: [u64; 6] = [!0, !0, !0, 0xff, 0xff << 56, 0];

macro_rules! sights {
    ($($name:ident,)*) => {
        /// What a run may come across. The seeds must reach each.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Sight {
            $($name,)*
        }

        impl Sight {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

sights! {
    Eager,
    LongEager,
    Rendezvous,
    Incomplete,
    ListedTooLate,
    DeletedTooLate,
    SyncWanted,
}

struct Node {
    endpoint: Endpoint,
    inbound: Link,
}

pub struct Race {
    random: Random,
    faults: Faults,
    now: Nanos,
    /// A sender and the receiver's queue pair for it.
    pairs: Vec<[Node; 2]>,
    capacity: u16,
    library: Library,
    cq: VecDeque<Received>,
    /// What the receiver's memory has been given, by the start of the buffer.
    buffers: HashMap<u64, Vec<u8>>,
    /// For each message: the bytes at its sender, and whether it is a rendezvous.
    contents: Vec<(Vec<u8>, bool)>,
    /// Matched receives whose data is still to come, with their message.
    filling: HashMap<u64, usize>,
    fins_due: Vec<Vec<u8>>,
    receives: u64,
    sights: Vec<Sight>,
}

impl Race {
    pub fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let capacity = random.pick(&[1, 3, 8, 64]);
        let slots = vec![TagSlot::EMPTY; TagSlot::<u64>::needed_for(capacity)];
        // A secret of zeros makes tags collide.
        let secret = [random.long(), random.long()].map(|word| word * random.below(2));
        let list = Rc::new(RefCell::new(TagList::new(slots, capacity, secret)));
        let pair = |_| {
            let mut config = Config::new(Transport::Rc, random.word());
            (config.slots, config.attributes.min_rnr_timer) = (random.pick(&[2, 16]), 1);
            // The retries must outlast the faults, which never pause here.
            (config.attributes.timeout, config.attributes.retry_count) = (20, u8::MAX);
            let memory = Memory::Bytes(vec![0; MESSAGES * ROOM as usize]);
            let sender = Endpoint::new(&config, memory);
            config.shares_receives = true;
            let mut receiver = Endpoint::new(&config.mirrored(), Memory::Hollow);
            receiver.match_tags(list.clone());
            [sender, receiver].map(|endpoint| Node {
                endpoint,
                inbound: Link::new(TICK),
            })
        };
        let pairs = (0..=seed % 3).map(pair).collect();
        Self {
            faults: Faults::random(&mut random),
            random,
            now: 0,
            pairs,
            capacity,
            library: Library::new(list),
            cq: VecDeque::new(),
            buffers: HashMap::new(),
            contents: Vec::new(),
            filling: HashMap::new(),
            fins_due: Vec::new(),
            receives: 0,
            sights: Vec::new(),
        }
    }

    pub fn run(mut self) -> Vec<Sight> {
        let attention = self.random.pick(&[5, 30, 100]);
        let mut idle = 0;
        for step in 0.. {
            assert!(step < 1_000_000, "the run does not end");
            let sent = self.contents.len() == MESSAGES;
            let settled = self.cq.is_empty() && self.filling.is_empty() && self.fins_due.is_empty();
            if sent && settled && self.library.is_done() {
                break;
            }
            if !sent && self.random.percent(20) {
                self.send();
            }
            while self.random.percent(attention.min(70)) {
                self.act();
            }
            // Time passes faster while everything waits for a timer.
            idle = if self.exchange() { 0 } else { idle + 1 };
            self.now += TICK << (idle / 8).min(12);
        }
        self.library.check_end(self.capacity);
        self.sights
    }

    fn tag(&mut self) -> u64 {
        (self.random.below(2) << 56) | self.random.below(3)
    }

    fn send(&mut self) {
        let (number, tag) = (self.contents.len(), self.tag());
        let sender = self.random.below(self.pairs.len() as u64) as usize;
        let (address, rendezvous) = (number as u64 * ROOM, self.random.percent(40));
        let len = self.random.below(MAX_LEN.into()) as u32 >> self.random.pick(&[0, 3, 20]);
        let mut bytes = vec![if rendezvous { 1 } else { 3 }, 0, 0, 0];
        bytes.extend((number as u32).to_be_bytes());
        bytes.extend(tag.to_be_bytes());
        if rendezvous {
            bytes.extend((address + DATA).to_be_bytes());
            bytes.extend([KEY.0, len].into_iter().flat_map(u32::to_be_bytes));
        }
        bytes.extend(self.random.bytes(len as usize));
        let len = if rendezvous { DATA } else { bytes.len() as u64 } as u32;
        let request = Request {
            reth: Reth {
                len,
                ..Reth::default()
            },
            ..Request::default()
        };
        let machine = &mut self.pairs[sender][0].endpoint.machine;
        machine.put(address, &bytes).unwrap();
        machine.sends.push_back((request, address));
        self.contents.push((bytes, rendezvous));
        self.library.messages.push(Message { sender, tag });
    }

    fn receive(&mut self, capacity: u32) -> Receive {
        self.receives += 1;
        Receive {
            wr_id: self.receives,
            capacity,
            defect: None,
        }
    }

    /// The receiving program does one thing.
    fn act(&mut self) {
        match self.random.below(12) {
            0..=2 => {
                let mask = self.random.pick(&MASKS);
                // Only a rendezvous survives a short buffer, and it cannot be told what will come.
                let all_rendezvous = self.contents.len() == MESSAGES
                    && self.library.only_awaits(|number| self.contents[number].1);
                let receive = self.receive(if all_rendezvous { MAX_LEN / 4 } else { MAX_LEN });
                let (tag, buffer) = (self.tag() & mask, receive.wr_id * ROOM);
                let with_count = self.random.percent(70);
                self.library.post(
                    Posting {
                        tag,
                        mask,
                        receive,
                        buffer,
                    },
                    with_count,
                );
            }
            3 => {
                let choice = self.random.word() as usize;
                if self.library.cancel(choice) {
                    self.sights.push(Sight::DeletedTooLate);
                }
            }
            4 => self.library.sync(),
            5 => self
                .library
                .delete_stale(self.random.below(self.receives + 2) as u32),
            6 => {
                let (pair, end) = (
                    self.random.below(self.pairs.len() as u64),
                    self.random.below(2),
                );
                let receive = self.receive(ROOM as u32);
                let queue = &mut self.pairs[pair as usize][end as usize]
                    .endpoint
                    .machine
                    .receives[0];
                // A sender's one buffer is for FINs.
                queue.push_back((
                    receive,
                    [ROOM - DATA, ORDINARY + receive.wr_id * ROOM][end as usize],
                ));
            }
            _ => {
                if let Some(received) = self.cq.pop_front() {
                    self.poll(received);
                }
            }
        }
    }

    fn poll(&mut self, received: Received) {
        let Received {
            wr_id, status, len, ..
        } = received;
        let mut stored = |base| {
            self.buffers
                .remove(&(base + wr_id * ROOM))
                .unwrap_or_default()
        };
        let (number, data) = match received.tagging {
            Tagging::Unexpected { sync_wanted } => {
                let message = stored(ORDINARY);
                let number = u32::from_be_bytes(message[4..8].try_into().unwrap()) as usize;
                let (bytes, rendezvous) = &self.contents[number];
                assert_eq!(
                    message,
                    bytes[..if *rendezvous {
                        DATA as usize
                    } else {
                        bytes.len()
                    }]
                );
                assert_eq!((status, len as usize), (Status::Success, message.len()));
                self.sights.extend(sync_wanted.then_some(Sight::SyncWanted));
                let late = self.library.arrived_unexpected(number);
                return self.sights.extend(late.then_some(Sight::ListedTooLate));
            }
            Tagging::Matched {
                label, finished, ..
            } => {
                let number = label.context as usize;
                let data = finished.then(|| stored(0));
                assert_eq!(label.tag, self.library.messages[number].tag);
                self.library.matched(number, wr_id);
                let Some(data) = data else {
                    assert_eq!(status, Status::Success);
                    return assert_eq!(self.filling.insert(wr_id, number), None);
                };
                (number, data)
            }
            Tagging::Finished => (
                self.filling.remove(&wr_id).expect("no match came before"),
                stored(0),
            ),
            other => panic!("{other:?} for a tagged message"),
        };
        let (bytes, rendezvous) = &self.contents[number];
        let (sight, expected_status, expected) = match (rendezvous, received.tagging) {
            (true, Tagging::Finished) => {
                (Sight::Rendezvous, Status::Success, &bytes[DATA as usize..])
            }
            (true, _) => (
                Sight::Incomplete,
                Status::RendezvousIncomplete,
                &bytes[..DATA as usize],
            ),
            (false, Tagging::Finished) => (Sight::LongEager, Status::Success, &bytes[16..]),
            (false, _) => (Sight::Eager, Status::Success, &bytes[16..]),
        };
        assert_eq!(
            (status, len as usize, &data[..]),
            (expected_status, expected.len(), expected)
        );
        assert!(
            sight != Sight::Incomplete || bytes.len() > (DATA + u64::from(MAX_LEN / 4)) as usize
        );
        self.sights.push(sight);
    }

    /// Runs every queue pair once. Returns whether any did something.
    fn exchange(&mut self) -> bool {
        let mut busy = false;
        for (pair, end) in (0..self.pairs.len()).flat_map(|pair| [(pair, 0), (pair, 1)]) {
            let node = &mut self.pairs[pair][end];
            let (responses, requests) = std::iter::from_fn(|| node.inbound.receive(self.now))
                .filter_map(|datagram| Packet::decode(&datagram).ok())
                .partition(|packet| packet.header.opcode.operation.is_response());
            node.endpoint.run_responder(self.now, requests, 8);
            node.endpoint.run_sender(self.now, responses, 8);
            assert_eq!(node.endpoint.machine.state, State::ReadyToSend);
            for output in take(&mut node.endpoint.machine.outputs) {
                busy = true;
                self.take_output(pair, end, output);
            }
        }
        busy
    }

    fn take_output(&mut self, pair: usize, end: usize, output: Output) {
        match (end, output) {
            (_, Output::Packet(packet)) => {
                let datagram = packet.encode(&flow(true), 0);
                let link = &mut self.pairs[pair][1 - end].inbound;
                link.send(self.now, &datagram, self.faults, &mut self.random);
            }
            (0, Output::Stored(address, fin)) if address == ROOM - DATA => {
                let place = self.fins_due.iter().position(|due| *due == fin);
                self.fins_due
                    .remove(place.expect("a FIN before its data, or twice"));
            }
            (1, Output::Stored(address, data)) => {
                let buffer = self.buffers.entry(address / ROOM * ROOM).or_default();
                assert_eq!(buffer.len() as u64, address % ROOM);
                buffer.extend(data);
            }
            (1, Output::Received(_, received)) => {
                self.expect_fin(&received);
                self.cq.push_back(received);
            }
            _ => {}
        }
    }

    /// The end of a rendezvous lets its FIN, a copy of its headers, go out.
    fn expect_fin(&mut self, received: &Received) {
        let matched = self.cq.iter().find_map(|earlier| match earlier.tagging {
            Tagging::Matched { label, .. } if earlier.wr_id == received.wr_id => {
                Some(label.context as usize)
            }
            _ => None,
        });
        let number = matched.or(self.filling.get(&received.wr_id).copied());
        if let Some((bytes, true)) = number.map(|number| &self.contents[number]) {
            self.fins_due
                .push([&[2], &bytes[1..DATA as usize]].concat());
        }
    }
}
