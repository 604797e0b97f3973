// SPDX-License-Identifier: GPL-2.0

//! The rule syntax, for `--help` and the man pages.

use super::values::{self, names};
use crate::control::abi::{Action, Opcode};

/// The man page keeps the layout only of indented lines.
const GRAMMAR: &str = "\
An injection rule is an action, any selectors, and at most one trigger, between spaces or commas.

Actions:
  drop, duplicate, corrupt  Do that to a packet that a QP sends
  mark-ce                   Mark it as having met congestion
  delay=TIME                Send it later: 500us, 5ms, up to 60s
  reorder[=TIME]            Send it after the next one, or after TIME (10ms)
  drop-incoming             Drop a packet that a QP receives
  nak=NAK                   Answer a request's packet with that NAK
  status=STATUS             End a work request with that status
  delay-completion=TIME     Hold a completion back
  fail=ERRNO                Fail a verb, with ENOMEM for example
  event=EVENT               Raise an asynchronous event
  port-down                 Take the port down until the rules are cleared

Selectors:
  dev=NAME  qp=N  opcode=OPCODE  psn=N  wr_id=N  verb=VERB (for fail)

Triggers:
  nth=N    The Nth match, counted from 1
  every=N  Every Nth match
  p=0.01   Each match with that probability
  always   Each match; the default, but event and port-down fire once
  now      As inject add adds an event or port-down; their default there

Only inject add takes port-down, and the events from device-fatal on.
";

pub(crate) fn help() -> String {
    let opcodes: Vec<_> = Opcode::ALL.iter().map(|opcode| opcode.name()).collect();
    let lists = [
        ("NAK", names(&values::arguments(Action::Nak))),
        ("STATUS", names(&values::arguments(Action::Status))),
        ("EVENT", names(&values::arguments(Action::Event))),
        ("OPCODE", opcodes.join(", ")),
        ("VERB", names(&values::opcodes(Action::Fail))),
    ];
    let lists = lists.map(|(title, names)| format!("\n{title}: {names}\n"));
    GRAMMAR.to_owned() + &lists.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_is_explained() {
        let lines = GRAMMAR.lines().filter_map(|line| line.strip_prefix("  "));
        let terms = lines.flat_map(|line| line.split("  ").take(1));
        let terms: Vec<_> = terms
            .flat_map(|it| it.split([' ', ',', '=', '[']))
            .collect();
        for action in Action::ALL {
            assert!(terms.contains(&action.name()), "{action:?}");
        }
    }
}
