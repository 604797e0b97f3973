// SPDX-License-Identifier: GPL-2.0

//! Posting under `rxectl run --strict`: notes where each post comes from, and why one is refused.

use std::ffi::CStr;
use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::doorbell;
use super::qp::{Qp, Sender};
use crate::ffi::sys::c;
use crate::ffi::sys::error::{Result, EINVAL, ENOMEM};
use crate::ffi::sys::lock::Guard;
use crate::queue::receive::ReceiveQueue;
use crate::queue::send::Refusal;
use crate::strict::note::{Kind, Note, VARIABLE};
use crate::strict::{pipe, stacks};

static IS_ON: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(super) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Turns strict mode on if the environment says so.
pub(super) fn start() {
    // SAFETY: The name is a C string, and so is the value if there is one.
    let value = unsafe {
        let value = c::secure_getenv(VARIABLE.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy())
    };
    if let Some(value) = value {
        IS_ON.store(true, Relaxed);
        pipe::open(&value);
    }
}

/// The object that a note is about.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    context: *mut c::ibv_context,
    qp: u32,
}

impl Subject {
    /// # Safety
    ///
    /// `context` stays open while the result is used.
    #[inline(always)]
    pub(super) unsafe fn within(context: *mut c::ibv_context) -> Self {
        Self { context, qp: 0 }
    }

    /// # Safety
    ///
    /// `qp` exists, and its context stays open while the result is used.
    #[inline(always)]
    pub(super) unsafe fn of(qp: *mut c::ibv_qp) -> Self {
        // SAFETY: The caller vouches for it, and these fields never change.
        let (context, qp) = unsafe { ((*qp).context, (*qp).qp_num) };
        Self { context, qp }
    }

    fn note(self, kind: Kind, stack: u64) -> Note {
        Note {
            kind,
            // SAFETY: The context is open.
            device: unsafe { c::ibv_get_device_index((*self.context).device) } as u64,
            qp: self.qp.into(),
            stack,
            ..Default::default()
        }
    }

    /// Sends a note that `rxectl` may turn into a report.
    #[cold]
    pub(super) fn tell(self, kind: Kind, wr_id: u64, values: [u64; 2]) {
        let name = fs::read_to_string("/proc/self/comm").unwrap_or_default();
        pipe::send(Note {
            wr_id,
            values,
            text: name.trim_end().into(),
            ..self.note(kind, stacks::current())
        });
    }
}

/// Rings the doorbell under the send lock. The driver's `ENOMEM` and its records of new requests
/// then belong to this post, and not to another thread's.
#[cold]
pub(super) fn ring(qp: &Qp, mut sender: Guard<'_, Sender>) -> Result {
    let stack = stacks::current();
    if sender.stack.replace(stack) != Some(stack) {
        // SAFETY: The queue pair exists.
        pipe::send(unsafe { Subject::of(qp.public()) }.note(Kind::Sending, stack));
    }
    doorbell::ring(qp)
}

#[cold]
pub(super) fn refuse_state(qp: &Qp, wr_id: u64) {
    if is_on() {
        let state = qp.known_state().into();
        // SAFETY: The queue pair exists.
        unsafe { Subject::of(qp.public()) }.tell(Kind::WrongState, wr_id, [state, 0]);
    }
}

#[cold]
pub(super) fn refuse_send(qp: &Qp, refusal: Option<(u64, Refusal)>) {
    let Some((wr_id, refusal)) = refusal.filter(|_| is_on()) else {
        return;
    };
    let (kind, values) = match refusal {
        Refusal::Opcode(opcode) => (Kind::WrongOpcode, [opcode.into(), 0]),
        Refusal::Full { taken } => (Kind::SendQueueFull, [taken.into(), 0]),
        Refusal::Sges { count, max } => (Kind::TooManySges, [count as u64, max.into()]),
        Refusal::Inline { len, max } => (Kind::TooMuchInline, [len as u64, max.into()]),
    };
    // SAFETY: The queue pair exists.
    unsafe { Subject::of(qp.public()) }.tell(kind, wr_id, values);
}

/// Posts a receive within the granted size of the queue, whose ring may be larger.
#[cold]
pub(super) fn post_receive(
    subject: Subject,
    stack: u64,
    queue: &mut ReceiveQueue,
    wr_id: u64,
    list: &[c::ibv_sge],
) -> Result {
    if queue.len() >= queue.max_wr {
        subject.tell(Kind::ReceiveQueueFull, wr_id, [queue.max_wr.into(), 0]);
        return Err(ENOMEM);
    }
    if list.len() > queue.max_sge as usize {
        let values = [list.len() as u64, queue.max_sge.into()];
        subject.tell(Kind::TooManySges, wr_id, values);
        return Err(EINVAL);
    }
    let first = list.first().map(|sge| [sge.addr, sge.lkey.into()]);
    pipe::send(Note {
        wr_id,
        values: first.unwrap_or_default(),
        ..subject.note(Kind::Receiving, stack)
    });
    queue.post(wr_id, list)
}
