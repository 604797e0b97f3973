// SPDX-License-Identifier: GPL-2.0

//! Events that a program takes. In strict mode they are counted, to tell `rxectl` when a destroy
//! verb waits for their acknowledgement.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::ContextState;
use super::strict::{self, Subject};
use crate::ffi::sys::c;
use crate::strict::note::Kind;

/// The events taken, by the address of the field in which libibverbs counts those acknowledged.
fn taken() -> MutexGuard<'static, BTreeMap<usize, u32>> {
    static TAKEN: Mutex<BTreeMap<usize, u32>> = Mutex::new(BTreeMap::new());
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn count(acknowledged: *mut u32) {
    if strict::is_on() {
        let mut taken = taken();
        let count = taken.entry(acknowledged as usize).or_default();
        *count = count.wrapping_add(1);
    }
}

pub(super) unsafe extern "C" fn completion(cq: *mut c::ibv_cq) {
    // SAFETY: By the verbs contract.
    count(unsafe { &raw mut (*cq).comp_events_completed });
}

pub(super) unsafe extern "C" fn asynchronous(
    context: *mut c::ibv_context,
    event: *mut c::ibv_async_event,
) {
    // SAFETY: By the verbs contract. The type says which member is set, and that object cannot be
    // destroyed before the event is acknowledged.
    count(unsafe {
        ContextState::of(context).count_error();
        let element = (*event).element;
        match (*event).event_type {
            c::IBV_EVENT_CQ_ERR => &raw mut (*element.cq).async_events_completed,
            c::IBV_EVENT_QP_FATAL..=c::IBV_EVENT_PATH_MIG_ERR
            | c::IBV_EVENT_QP_LAST_WQE_REACHED => &raw mut (*element.qp).events_completed,
            c::IBV_EVENT_SRQ_ERR | c::IBV_EVENT_SRQ_LIMIT_REACHED => {
                &raw mut (*element.srq).events_completed
            }
            c::IBV_EVENT_WQ_FATAL => &raw mut (*element.wq).events_completed,
            _ => return,
        }
    });
}

/// Runs `command`, which destroys an object once its events are acknowledged.
///
/// Another thread may be about to do that, so only `rxectl` can tell whether the wait ends.
///
/// # Safety
///
/// `counters` are that object's fields for acknowledged events.
pub(super) unsafe fn destroy(
    subject: Subject,
    counters: &[(Kind, *mut u32)],
    command: impl FnOnce() -> c_int,
) -> c_int {
    if !strict::is_on() {
        return command();
    }
    let awaited = counters.iter().find_map(|&(kind, field)| {
        let taken = taken().get(&(field as usize)).copied().unwrap_or(0);
        // SAFETY: The caller vouches for the field. Other threads only store whole values to it.
        let acknowledged = unsafe { AtomicU32::from_ptr(field) }.load(Relaxed);
        (taken != acknowledged).then_some((kind, field as u64, [taken, acknowledged]))
    });
    if let Some((kind, object, counts)) = awaited {
        subject.tell(kind, object, counts.map(u64::from));
    }
    let status = command();
    if let Some((_, object, _)) = awaited {
        subject.tell(Kind::Resumed, object, [0, 0]);
    }
    for &(_, field) in counters.iter().filter(|_| status == 0) {
        taken().remove(&(field as usize));
    }
    status
}
