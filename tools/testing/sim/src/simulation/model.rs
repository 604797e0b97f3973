// SPDX-License-Identifier: GPL-2.0

//! What one direction of a connection must do, worked out from its requests alone.
//!
//! Every store to memory and every completion, at both ends, is predicted in order. So whatever is
//! lost, repeated, misplaced or early fails at the step where it happens.

use std::collections::VecDeque;
use std::ops::Range;

use super::workload::{INBOX, WHOLE_REGION};
use crate::endpoint::Config;
use crate::host::{Output, FIRST_SRQ, QUEUES};
use crate::packet::Packet;
use crate::roce::number::Key;
use crate::roce::opcode::{ImmOrInv, Operation, Transport};
use crate::roce::qp::Event;
use crate::roce::work::{LocalVerb, Received, Request, Status, Verb};

/// A request packet, and what the responder does on taking it.
struct Step {
    starts: bool,
    needs_receive: bool,
    effects: Vec<Output>,
}

/// A request that has not ended.
struct Pending {
    wr_id: u64,
    /// How many effects the responder has had once this request is carried out.
    effects: usize,
    reads: Range<usize>,
    /// It may end the key of any earlier request's buffer.
    ends_key: bool,
}

/// What has become of one end of the connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Alive,
    /// It only flushes. Its oldest request ends with this status.
    Failed(Status),
    /// It does nothing at all.
    Reset,
}

pub struct Model {
    config: Config,
    pub requester: Fate,
    pub responder: Fate,
    last_receive_reached: bool,
    requester_memory: Vec<u8>,
    /// As it will be when all requests so far are carried out.
    responder_memory: Vec<u8>,
    pending: VecDeque<Pending>,
    at_requester: VecDeque<Output>,
    local_verbs: VecDeque<u64>,
    /// The latest request that was carried out and `ends_key`.
    keys_ended_by: u64,
    at_responder: VecDeque<Output>,
    effects_seen: usize,
    /// Unreliable transports only: all packets, and the one that may continue a message.
    steps: Vec<Step>,
    continuation: Option<usize>,
    /// For each queue, the receives that were posted, that messages take, and that have ended.
    pub receives_posted: [u64; QUEUES],
    pub receives_wanted: [u64; QUEUES],
    pub receives_ended: [u64; QUEUES],
}

impl Model {
    pub fn new(config: Config, requester_memory: &[u8], responder_memory: &[u8]) -> Self {
        Self {
            config,
            requester: Fate::Alive,
            responder: Fate::Alive,
            last_receive_reached: false,
            requester_memory: requester_memory.to_vec(),
            responder_memory: responder_memory.to_vec(),
            pending: VecDeque::new(),
            at_requester: VecDeque::new(),
            local_verbs: VecDeque::new(),
            keys_ended_by: 0,
            at_responder: VecDeque::new(),
            effects_seen: 0,
            steps: Vec::new(),
            continuation: None,
            receives_posted: [0; QUEUES],
            receives_wanted: [0; QUEUES],
            receives_ended: [0; QUEUES],
        }
    }

    pub fn outstanding(&self) -> usize {
        self.pending.len()
    }

    fn is_reliable(&self) -> bool {
        self.config.attributes.transport.is_reliable()
    }

    /// Predicts `request`, after adding what a correct application would: a fence if it changes
    /// what a READ may yet read again. Half of the compare-and-swaps are made to match.
    pub fn post(&mut self, request: &mut Request, buffer: u64) {
        let start = request.reth.va as usize;
        let range = start..start + request.reth.len as usize;
        let mut reads = 0..0;
        match request.verb {
            Verb::Local(_) => self.local_verbs.push_back(request.wr_id),
            Verb::Remote(Operation::Read) => {
                let mtu = self.config.attributes.mtu.bytes() as usize;
                let chunks = self.responder_memory[range.clone()].chunks(mtu);
                for (address, chunk) in (buffer..).step_by(mtu).zip(chunks) {
                    self.at_requester
                        .push_back(Output::Stored(address, chunk.to_vec()));
                }
                reads = range;
            }
            Verb::Remote(Operation::Flush) => self.at_responder.push_back(Output::Flushed {
                reth: request.reth,
                whole_region: request.flush & WHOLE_REGION != 0,
            }),
            Verb::Remote(operation) => {
                let overlaps = |p: &Pending| p.reads.start < range.end && start < p.reads.end;
                request.fenced |= operation != Operation::Send && self.pending.iter().any(overlaps);
                match operation {
                    Operation::Send | Operation::Write => {
                        self.post_message(request, operation, buffer)
                    }
                    _ => self.post_atomic(request, operation, buffer),
                }
            }
        }
        let (wr_id, signaled) = (request.wr_id, request.signaled);
        self.at_requester.push_back(Output::Retired {
            wr_id,
            status: Status::Success,
            signaled,
        });
        let effects = self.effects_seen + self.at_responder.len();
        let ends_key = matches!(request.verb, Verb::Local(verb) if verb != LocalVerb::Register);
        self.pending.push_back(Pending {
            wr_id,
            effects,
            reads,
            ends_key,
        });
    }

    /// The first request whose buffer the application still has to keep registered.
    ///
    /// If nothing is lost, the peer's word that a request has arrived is as good as a completion.
    pub fn first_needed(&self, lossless: bool) -> u64 {
        let arrived =
            |p: &&Pending| lossless && self.is_reliable() && p.effects <= self.effects_seen;
        let last_arrived = self.pending.iter().take_while(arrived).last();
        last_arrived
            .map_or(0, |p| p.wr_id + 1)
            .max(self.keys_ended_by)
    }

    fn post_atomic(&mut self, request: &mut Request, operation: Operation, buffer: u64) {
        let address = request.reth.va;
        let word: &mut [u8; 8] = self.responder_memory[address as usize..]
            .first_chunk_mut()
            .unwrap();
        let old = u64::from_le_bytes(*word);
        if request.compare & 1 == 0 {
            request.compare = old;
        }
        *word = match operation {
            Operation::AtomicWrite => *self.requester_memory[buffer as usize..]
                .first_chunk()
                .unwrap(),
            Operation::FetchAdd => old.wrapping_add(request.operand).to_le_bytes(),
            _ if request.compare == old => request.operand.to_le_bytes(),
            _ => *word,
        };
        self.at_responder
            .push_back(Output::Stored(address, word.to_vec()));
        if operation != Operation::AtomicWrite {
            self.at_requester
                .push_back(Output::Stored(buffer, old.to_le_bytes().to_vec()));
        }
    }

    fn post_message(&mut self, request: &Request, operation: Operation, buffer: u64) {
        let attributes = self.config.attributes;
        let (mtu, len) = (attributes.mtu.bytes() as usize, request.reth.len as usize);
        let data = &self.requester_memory[buffer as usize..][..len];
        let is_send = operation == Operation::Send;
        let grh_len = if attributes.transport == Transport::Ud {
            40
        } else {
            0
        };
        let address = if is_send {
            INBOX + grh_len
        } else {
            request.reth.va
        };
        self.responder_memory[address as usize..][..len].copy_from_slice(data);

        let packets = len.div_ceil(mtu).max(1);
        for index in 0..packets {
            let mut effects = Vec::new();
            if grh_len != 0 {
                effects.push(Output::Grh(INBOX));
            }
            if let Some(chunk) = data.chunks(mtu).nth(index) {
                effects.push(Output::Stored(
                    address + (index * mtu) as u64,
                    chunk.to_vec(),
                ));
            }
            let delivers =
                index + 1 == packets && (is_send || request.imm_or_inv != ImmOrInv::None);
            if delivers {
                if request.imm_or_inv == ImmOrInv::Invalidate {
                    effects.push(Output::Invalidated(Key(request.imm_or_rkey)));
                }
                let queue = (request.srq.get() - FIRST_SRQ) as usize;
                self.receives_wanted[queue] += 1;
                let received = Received {
                    tagging: Default::default(),
                    wr_id: 0,
                    status: Status::Success,
                    operation,
                    len: request.reth.len + grh_len as u32,
                    imm_or_inv: request.imm_or_inv,
                    imm_or_rkey: request.imm_or_rkey,
                    solicited: request.solicited,
                    source: attributes.number,
                };
                effects.push(Output::Received(queue, received));
            }
            if self.is_reliable() {
                self.at_responder.extend(effects);
            } else {
                self.steps.push(Step {
                    starts: index == 0,
                    needs_receive: is_send || delivers,
                    effects,
                });
            }
        }
    }

    /// An unreliable responder takes exactly the unbroken messages for which it has a receive.
    pub fn arrive(&mut self, burst: &[Packet]) {
        if self.is_reliable() || self.responder != Fate::Alive {
            return;
        }
        let mut receives = self.receives_posted[0] - self.receives_ended[0];
        for packet in burst {
            let index = packet.header.psn.since(self.config.psn) as usize;
            let step = &self.steps[index];
            let taken = (step.starts || self.continuation == Some(index))
                && (receives > 0 || !step.needs_receive);
            self.continuation = taken.then_some(index + 1);
            if taken {
                receives -= u64::from(matches!(step.effects.last(), Some(Output::Received(..))));
                self.at_responder.extend(step.effects.iter().cloned());
            }
        }
    }

    pub fn check_requester(&mut self, output: Output) {
        match (self.requester, &output) {
            (Fate::Alive, _) => {}
            (Fate::Failed(due), &Output::Retired { wr_id, status, .. }) => {
                let oldest = self.pending.pop_front().map(|oldest| oldest.wr_id);
                self.requester = Fate::Failed(Status::Flushed);
                return assert_eq!((Some(wr_id), status), (oldest, due));
            }
            (fate, _) => panic!("{output:?} from a requester that is {fate:?}"),
        }
        if let Output::Executed(wr_id) = output {
            if self.pending.iter().any(|p| p.wr_id == wr_id && p.ends_key) {
                self.keys_ended_by = wr_id;
            }
            return assert_eq!(Some(wr_id), self.local_verbs.pop_front());
        }
        assert_eq!(Some(&output), self.at_requester.pop_front().as_ref());
        if matches!(output, Output::Retired { .. }) {
            let Pending { wr_id, effects, .. } = self.pending.pop_front().unwrap();
            let early = self.is_reliable() && self.effects_seen < effects;
            assert!(
                !early && self.local_verbs.front() != Some(&wr_id),
                "request {wr_id} ended before it was carried out"
            );
        }
    }

    pub fn check_responder(&mut self, mut output: Output) {
        if let Output::Received(queue, received) = &mut output {
            assert_eq!(
                std::mem::take(&mut received.wr_id),
                self.receives_ended[*queue]
            );
            self.receives_ended[*queue] += 1;
        }
        match (self.responder, output) {
            (Fate::Alive, output) => {
                assert_eq!(Some(output), self.at_responder.pop_front());
                self.effects_seen += 1;
            }
            (Fate::Failed(_), Output::Received(_, received)) if !self.last_receive_reached => {
                assert_eq!(received.status, Status::Flushed)
            }
            (Fate::Failed(_), Output::Raised(Event::LastWqeReached)) => {
                assert!(!std::mem::replace(&mut self.last_receive_reached, true))
            }
            (fate, output) => panic!("{output:?} from a responder that is {fate:?}"),
        }
    }

    pub fn check_requests_flushed(&self) {
        assert_eq!(self.outstanding(), 0, "requests were not flushed");
    }

    pub fn check_receives_flushed(&self) {
        assert_eq!(self.last_receive_reached, self.config.shares_receives);
        assert!(
            self.config.shares_receives || self.receives_ended == self.receives_posted,
            "receives were not flushed"
        );
    }

    pub fn check_end(&self) {
        assert_eq!(self.at_requester.front(), None, "the requester hangs");
        assert_eq!(self.at_responder.front(), None, "the responder hangs");
    }
}
