// SPDX-License-Identifier: GPL-2.0

//! The values in a rule, from text and back. An error says what the text should have been.

use std::time::Duration;

use nix::errno::Errno;

use crate::control::abi::{Action, Event, Nak, Opcode, Selector, Verb, MAX_DELAY};

/// `enum ibv_wc_status`, from 1 on.
const STATUSES: [&str; 21] = [
    "loc_len_err",
    "loc_qp_op_err",
    "loc_eec_op_err",
    "loc_prot_err",
    "wr_flush_err",
    "mw_bind_err",
    "bad_resp_err",
    "loc_access_err",
    "rem_inv_req_err",
    "rem_access_err",
    "rem_op_err",
    "retry_exc_err",
    "rnr_retry_exc_err",
    "loc_rdd_viol_err",
    "rem_inv_rd_req_err",
    "rem_abort_err",
    "inv_eecn_err",
    "inv_eec_state_err",
    "fatal_err",
    "resp_timeout_err",
    "general_err",
];
const LAST_ERRNO: u64 = Errno::EHWPOISON as u64;
/// QP numbers and PSNs have 24 bits.
pub(super) const MAX_24: u64 = 0xff_ffff;
/// A probability of 1.
const CERTAIN: f64 = (1u64 << 32) as f64;

/// Names with their codes.
pub(super) type Choices = Vec<(u64, String)>;

/// The choices among the variants of an enum of the control interface.
macro_rules! choices {
    ($type:ident) => {
        choices!($type, |_| true)
    };
    ($type:ident, $keep:expr) => {
        ($type::ALL.iter().copied().filter($keep))
            .map(|it| (it as u64, it.name().to_owned()))
            .collect::<Choices>()
    };
}

pub(super) fn actions() -> Choices {
    choices!(Action)
}

/// Those that `action` takes as its value, if it takes a name.
pub(super) fn arguments(action: Action) -> Choices {
    match action {
        Action::Nak => choices!(Nak),
        Action::Event => choices!(Event),
        Action::Status => (1..).zip(STATUSES.map(String::from)).collect(),
        _ => Choices::new(),
    }
}

/// What `action` can select with [`Selector::Opcode`].
pub(super) fn opcodes(action: Action) -> Choices {
    match action {
        Action::Fail => choices!(Verb),
        _ => choices!(Opcode, |&opcode| action.meets(opcode)),
    }
}

pub(super) fn key(action: Action, selector: Selector) -> &'static str {
    match (action, selector) {
        (Action::Fail, Selector::Opcode) => "verb",
        _ => selector.name(),
    }
}

pub(super) fn names(choices: &Choices) -> String {
    let names: Vec<_> = choices.iter().map(|(_, name)| &name[..]).collect();
    names.join(", ")
}

pub(super) fn choose(text: &str, choices: &Choices) -> Result<u64, String> {
    let found = choices.iter().find(|(_, name)| name == text);
    let code = found.map(|&(code, _)| code);
    code.ok_or_else(|| format!("one of: {}", names(choices)))
}

pub(super) fn show_choice(code: u64, choices: Choices) -> String {
    let found = choices.into_iter().find(|choice| choice.0 == code);
    found.map_or(code.to_string(), |(_, name)| name)
}

pub(super) fn number(text: &str, min: u64, max: u64) -> Result<u64, String> {
    let number = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let number = number.ok().filter(|it| (min..=max).contains(it));
    number.ok_or_else(|| match max {
        u64::MAX => format!("a number from {min} on"),
        _ => format!("a number from {min} to {max:#x}"),
    })
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    // humantime panics on a sum just beyond 2^64 seconds, which takes a longer text.
    let parsed = (text.len() <= 20).then(|| humantime::parse_duration(text).ok());
    let expected = || "a whole number and a unit, such as 500us, 5ms or 2s".into();
    parsed.flatten().ok_or_else(expected)
}

/// In nanoseconds.
pub(super) fn delay(text: &str) -> Result<u64, String> {
    let nanoseconds = duration(text)?.as_nanos().try_into().ok();
    let nanoseconds = nanoseconds.filter(|&it| it <= MAX_DELAY);
    nanoseconds.ok_or_else(|| format!("at most {}", show_delay(MAX_DELAY)))
}

pub(super) fn show_delay(nanoseconds: u64) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "us")];
    let unit = units.into_iter().find(|(size, _)| nanoseconds % size == 0);
    let (size, name) = unit.unwrap_or((1, "ns"));
    format!("{}{name}", nanoseconds / size)
}

pub(super) fn errno(text: &str) -> Result<u64, String> {
    let named = (1..=LAST_ERRNO).find(|&errno| show_errno(errno) == text);
    named.map_or(number(text, 1, LAST_ERRNO), Ok).map_err(|_| {
        "an errno, such as ENOMEM, EINVAL, EAGAIN, EBUSY, EIO or EPERM, or its number".into()
    })
}

pub(super) fn show_errno(errno: u64) -> String {
    match Errno::from_raw(errno as i32) {
        Errno::UnknownErrno => errno.to_string(),
        known => format!("{known:?}"),
    }
}

/// In units of 2^-32.
pub(super) fn probability(text: &str) -> Result<u64, String> {
    let value = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    let units = value.map(|value: f64| (value * CERTAIN).round() as u64);
    units.ok_or_else(|| "a probability from 0 to 1, such as 0.01".into())
}

/// With the fewest digits that mean the same.
pub(super) fn show_probability(units: u64) -> String {
    let with = |digits: usize| format!("{:.digits$}", units as f64 / CERTAIN);
    let short = (0..10).map(with).find(|it| probability(it) == Ok(units));
    short.unwrap_or_else(|| with(10))
}
