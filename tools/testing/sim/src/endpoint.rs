// SPDX-License-Identifier: GPL-2.0

//! Both halves of a queue pair, driven as the kernel's workers drive them.

use std::collections::VecDeque;

use crate::host::{Machine, Memory, Tags};
use crate::packet::Packet;
use crate::roce::number::{Mtu, Psn, Qpn};
use crate::roce::opcode::Transport;
use crate::roce::qp::{Access, Attributes, Next, State, RETRY_FOREVER};
use crate::roce::receive::{Reply, Responder};
use crate::roce::send::{Sender, Slot};
use crate::roce::time::Nanos;

pub const QKEY: u32 = 0x1111;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub attributes: Attributes,
    /// The first PSN of both directions.
    pub psn: Psn,
    pub slots: usize,
    pub max_dest_rd_atomic: usize,
    pub shares_receives: bool,
    /// How many early packets each half holds. Without any, it behaves like a NIC.
    pub max_held: usize,
}

impl Config {
    pub fn new(transport: Transport, psn: u32) -> Self {
        Self {
            attributes: Attributes {
                transport,
                number: Qpn::new(17),
                peer: Qpn::new(18),
                mtu: Mtu::B256,
                qkey: QKEY,
                access: Access(!0),
                timeout: 14,
                retry_count: 7,
                rnr_retry: RETRY_FOREVER,
                min_rnr_timer: 12,
                max_rd_atomic: 4,
            },
            psn: Psn::new(psn),
            slots: 16,
            max_dest_rd_atomic: 4,
            shares_receives: transport == Transport::Xrc,
            max_held: 0,
        }
    }

    /// The configuration of the other end.
    pub fn mirrored(mut self) -> Self {
        std::mem::swap(&mut self.attributes.number, &mut self.attributes.peer);
        self
    }
}

pub struct Endpoint {
    pub sender: Sender<Vec<Slot>>,
    pub responder: Responder<Vec<Reply>>,
    pub machine: Machine,
    shares_receives: bool,
    /// The packets that wait for a page, or behind one that does.
    responses: VecDeque<Packet>,
    requests: VecDeque<Packet>,
}

impl Endpoint {
    pub fn new(config: &Config, memory: Memory) -> Self {
        let replies = vec![Reply::default(); config.max_dest_rd_atomic];
        let mut sender = Sender::new(vec![Slot::default(); config.slots]);
        let mut responder = Responder::new(replies, config.shares_receives);
        (sender.attributes, responder.attributes) = (config.attributes, config.attributes);
        sender.restart(config.psn);
        responder.restart(config.psn);
        let mut machine = Machine::new(memory);
        machine.max_held = config.max_held;
        Self {
            sender,
            responder,
            machine,
            shares_receives: config.shares_receives,
            responses: VecDeque::new(),
            requests: VecDeque::new(),
        }
    }

    pub fn reset(&mut self) {
        (self.responses, self.requests) = Default::default();
        if let Some(tags) = &self.machine.tags {
            self.responder.forget_unexpected(&mut tags.borrow_mut());
        }
        self.sender.restart(Psn::default());
        self.responder.restart(Psn::default());
        self.machine.reset(self.shares_receives);
    }

    /// Takes a queue pair that was reset to RTS.
    pub fn connect(&mut self, psn: Psn) {
        self.sender.restart(psn);
        self.responder.restart(psn);
        self.machine.state = State::ReadyToSend;
    }

    pub fn resize_window(&mut self, slots: usize) {
        let mut other = vec![Slot::default(); slots];
        self.sender.exchange_slots(&mut other);
        self.machine.repeat_buffers(other.len(), slots);
    }

    pub fn match_tags(&mut self, list: Tags) {
        (self.responder.matches_tags, self.machine.tags) = (true, Some(list));
    }

    pub fn run_sender(&mut self, now: Nanos, responses: Vec<Packet>, budget: u32) -> Next {
        let (sender, machine) = (&mut self.sender, &mut self.machine);
        (machine.now, machine.sending, machine.stalled) = (now, true, false);
        if responses.iter().any(Packet::is_cnp) {
            self.responder.slow_down();
        }
        self.responses.extend(responses);
        while let Some(Packet { header, payload }) = self.responses.front() {
            sender.handle(now, header, &mut payload.clone(), machine);
            if machine.stalled {
                break;
            }
            self.responses.pop_front();
        }
        while let Some(early) = machine.release(|rank| sender.is_due(rank)) {
            sender.handle(now, &early.1.header, &mut early.1.payload.clone(), machine);
            if machine.stalled {
                machine.put_back(early);
            }
        }
        sender.poll(now, budget, machine)
    }

    pub fn run_responder(&mut self, now: Nanos, requests: Vec<Packet>, budget: u32) -> Next {
        let (responder, machine) = (&mut self.responder, &mut self.machine);
        (machine.now, machine.sending, machine.stalled) = (now, false, false);
        let mut budget = responder.limit(now, budget);
        let mut take = |responder: &mut Responder<_>, packet: &Packet, machine: &mut Machine| {
            responder.handle(&packet.header, &mut packet.payload.clone(), machine);
            let taken = !machine.stalled;
            if taken {
                responder.reply(now, &mut budget, machine);
            }
            taken
        };
        self.requests.extend(requests);
        while let Some(packet) = self.requests.front().filter(|_| !machine.stalled) {
            if take(responder, packet, machine) {
                self.requests.pop_front();
            }
        }
        while let Some(early) = machine.release(|rank| responder.is_due(rank)) {
            if responder.awaits(&early.1.header) && !take(responder, &early.1, machine) {
                machine.put_back(early);
            }
        }
        responder.poll(now, budget, machine)
    }
}
