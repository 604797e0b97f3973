// SPDX-License-Identifier: GPL-2.0

//! Numbers the stacks from which a program calls verbs, and describes each to `rxectl` once.
//!
//! Reading debug information takes long, so that is left to `rxectl`, for the stacks that it shows.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, PoisonError};

use super::note::{Kind, Note, MAX_TEXT};
use super::pipe;
use crate::ffi::sys::stack::{locate, return_addresses};

static KNOWN: Mutex<BTreeMap<Vec<usize>, u64>> = Mutex::new(BTreeMap::new());

/// The number of the caller's stack. It is the same in each process of a program.
pub(crate) fn current() -> u64 {
    let addresses = return_addresses();
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&stack) = known().get(&addresses) {
        return stack;
    }
    let text = describe(&addresses);
    let stack = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
    pipe::send(Note {
        kind: Kind::Stack,
        stack,
        text,
        ..Default::default()
    });
    known().insert(addresses, stack);
    stack
}

/// Leaves out the provider's own frames, and the outermost ones if there is no room.
fn describe(addresses: &[usize]) -> String {
    let own = locate(describe as usize).map(|place| place.file);
    // A return address may belong to the line after the call.
    let places = addresses.iter().filter_map(|at| locate(at.wrapping_sub(1)));
    let mut text = String::new();
    for place in places.filter(|place| Some(&place.file) != own.as_ref()) {
        let (file, address, symbol) = (place.file.display(), place.address, place.symbol);
        let frame = format!("{file}\t{address:x}\t{symbol}\t");
        if text.len().saturating_add(frame.len()) > MAX_TEXT {
            break;
        }
        text.push_str(&frame);
    }
    text
}
