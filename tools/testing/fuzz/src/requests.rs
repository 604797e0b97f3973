// SPDX-License-Identifier: GPL-2.0

//! Sends requests to the control interface from a few sockets, between calls of verbs.
//!
//! A model keeps each socket's rules. The module must hold the same, give whole records, and let
//! no session have more objects than its profile allows.

use std::collections::HashMap;

use kernel::alloc::{FAIL_AFTER, MAX_SIZE};

use crate::control::abi::*;
use crate::control::rule::Subject;
use crate::device::Link;
use crate::input::Input;
use crate::os::net::SocketId;
use crate::os::rdma::DomainOps;
use crate::session::Devices;
use crate::verbs::domain::Pd;

/// Lets a session have the smaller log.
const LOG_SIZE: usize = 1 << 20;

struct OneDevice;

impl Devices for OneDevice {
    fn raise_now(&self, rule: &Rule) -> u64 {
        assert_eq!(rule.check(false), Ok(()));
        1
    }

    fn restore(&self) {}
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// Mostly as long as a `T`.
fn request<T>(input: &mut Input<'_>) -> Vec<u8> {
    let words: Vec<_> = (0..size_of::<T>() / 8).map(|_| input.long()).collect();
    let mut bytes = bytes_of(&words);
    if input.rarely() {
        bytes.resize(input.byte().into(), 0);
    }
    bytes
}

fn without_counts(rule: Rule) -> Rule {
    Rule {
        matched: 0,
        fired: 0,
        ..rule
    }
}

/// The rules of each socket that has a session. Those of the machine have no socket.
type Model = HashMap<Option<u8>, Vec<Rule>>;

fn send(link: &Link, model: &mut Model, input: &mut Input<'_>) {
    let (socket, code) = (input.byte() % 3, input.mostly_below(5) as u8);
    let command = Command::from_code(code.into());
    let request = match command {
        Some(Command::Open) => request::<Settings>(input),
        Some(Command::AddRule) => request::<Rule>(input),
        _ => input.bytes(3).to_vec(),
    };
    let control = &link.device.control;
    let Ok(reply) = control.execute((SocketId(socket), code), &request, &OneDevice) else {
        return;
    };
    let reply = bytes_of(reply.as_deref().unwrap_or_default());
    assert!(reply.len() <= MAX_REPLY);
    let owner = Some(socket).filter(|&socket| model.contains_key(&Some(socket)));
    let rules = model.entry(owner).or_default();
    match command.unwrap() {
        Command::Open => assert!(model.insert(Some(socket), Vec::new()).is_none()),
        Command::AddRule => {
            let rule = Rule::read(&mut words_of(&request)).unwrap();
            assert!(rules.len() < MAX_RULES && !(owner.is_some() && rule.reaches_device()));
            rules.push(without_counts(rule));
        }
        Command::ListRules => {
            let mut words = words_of(&reply);
            let listed = std::iter::from_fn(|| Rule::read(&mut words));
            let listed = listed.inspect(|rule| assert!(rule.fired <= rule.matched));
            assert_eq!(listed.map(without_counts).collect::<Vec<_>>(), *rules);
        }
        Command::ClearRules => rules.clear(),
        Command::Read => {
            let mut rest = reply.as_slice();
            while next_record(&mut rest).is_some() {}
            assert!(owner.is_some() && rest.is_empty());
        }
    }
}

fn show_subject(link: &Link, input: &mut Input<'_>) {
    let mut field = || Some(input.long()).filter(|&value| value != 1);
    let subject = Subject {
        device: field().unwrap_or(0),
        qp: field(),
        opcode: field().unwrap_or(0),
        psn: field(),
        wr_id: field(),
    };
    let (control, actions) = (&link.device.control, input.long());
    let act = |action: Action, _| assert_ne!(action.bit() & actions, 0);
    control.fire(
        control.current().as_deref(),
        (actions, &subject),
        |_| true,
        act,
    );
}

pub(crate) fn fuzz(input: &mut Input<'_>) {
    MAX_SIZE.set(LOG_SIZE);
    let link = Link::new();
    let (control, mut model, mut pds) = (&link.device.control, Model::new(), Vec::new());
    while !input.is_empty() {
        FAIL_AFTER.set(input.rarely().then(|| input.byte() % 4));
        match input.byte() % 8 {
            0 => {
                let socket = input.byte() % 3;
                control.close(SocketId(socket));
                model.remove(&Some(socket));
            }
            1 => {
                let session = control.current();
                let Ok(pd) = Pd::create(&link, true) else {
                    continue;
                };
                let address = session.as_ref().map(kernel::sync::Arc::as_ptr);
                pds.push((address, pd));
                let own = pds.iter().filter(|(other, _)| *other == address).count();
                assert!(session.is_none_or(|it| own as u64 <= it.settings.max_pd));
            }
            2 => drop(pds.pop()),
            3 => show_subject(&link, input),
            _ => send(&link, &mut model, input),
        }
        let has_session = model.keys().any(Option::is_some);
        assert_eq!(control.current().is_some(), has_session);
    }
}
