// SPDX-License-Identifier: GPL-2.0

//! A model of the C behind `os::tasklet`. Each function requires what its original does.
//!
//! It orders no more than is needed: what precedes a `tasklet_schedule` is visible to the run that
//! the call causes or joins.

#![allow(non_camel_case_types)]

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::AcqRel;

use kernel::processor::cpu_relax;
use kernel::sync::Lock;
use loom::sync::atomic::AtomicBool;

use crate::machine;

pub(super) type clockid_t = u32;
pub(super) type call_single_data_t = ();
pub(super) type hrtimer_restart = u32;
pub(super) const HRTIMER_MODE_ABS: u32 = 0;
pub(super) const HRTIMER_NORESTART: hrtimer_restart = 0;

type Callback<T, R = ()> = Option<unsafe extern "C" fn(*mut T) -> R>;

thread_local! {
    static STARTED: Cell<u32> = const { Cell::new(0) };
    static ENDED: Cell<u32> = const { Cell::new(0) };
    static LAST_TIMER: Cell<*mut hrtimer> = const { Cell::new(ptr::null_mut()) };
}

pub(super) fn restart() {
    STARTED.set(0);
    ENDED.set(0);
    LAST_TIMER.set(ptr::null_mut());
}

/// Counts callbacks, from when they become due until they have stopped touching their object.
pub(crate) struct Callbacks;

impl Callbacks {
    pub(crate) fn started() -> u32 {
        STARTED.get()
    }

    pub(crate) fn outstanding() -> u32 {
        STARTED.get() - ENDED.get()
    }

    fn start() {
        STARTED.set(STARTED.get() + 1);
    }

    fn end() {
        ENDED.set(ENDED.get() + 1);
    }
}

/// What tasklets and timers have in common.
struct Deferred {
    due: AtomicBool,
    running: Lock<()>,
}

impl Deferred {
    fn new() -> Self {
        Self {
            due: AtomicBool::new(false),
            running: Lock::new(()),
        }
    }

    /// Returns false if it was due already.
    fn make_due(&self) -> bool {
        let new = !self.due.swap(true, AcqRel);
        new.then(Callbacks::start);
        new
    }

    fn run_if_due(&self, callback: impl FnOnce()) {
        let _running = self.running.lock();
        if self.due.swap(false, AcqRel) {
            callback();
            Callbacks::end();
        }
    }
}

pub(super) struct tasklet_struct(Deferred, Callback<Self>);
pub(super) struct hrtimer(Deferred, Callback<Self, hrtimer_restart>);

pub(super) unsafe fn tasklet_setup(tasklet: *mut tasklet_struct, run: Callback<tasklet_struct>) {
    // SAFETY: The caller passes room for a tasklet.
    unsafe { tasklet.write(tasklet_struct(Deferred::new(), run)) }
}

pub(super) unsafe fn rdma_rs_tasklet_schedule(tasklet: *mut tasklet_struct) {
    // SAFETY: The tasklet is set up, and lasts until it has been killed.
    let tasklet_struct(deferred, run) = unsafe { &*tasklet };
    if deferred.make_due() {
        // SAFETY: As above.
        machine::raise_softirq(move || deferred.run_if_due(|| unsafe { run.unwrap()(tasklet) }));
    }
}

pub(super) unsafe fn rdma_rs_tasklet_is_due(tasklet: *mut tasklet_struct) -> bool {
    // SAFETY: The tasklet is set up.
    unsafe { &(*tasklet).0 }.due.fetch_or(false, AcqRel)
}

pub(super) unsafe fn tasklet_kill(tasklet: *mut tasklet_struct) {
    // SAFETY: The tasklet is set up.
    let deferred = unsafe { &(*tasklet).0 };
    machine::run_softirqs();
    while deferred.due.fetch_or(false, AcqRel) {
        cpu_relax();
    }
    drop(deferred.running.lock());
}

pub(super) unsafe fn hrtimer_setup(
    timer: *mut hrtimer,
    run: Callback<hrtimer, hrtimer_restart>,
    _: clockid_t,
    _: u32,
) {
    // SAFETY: The caller passes room for a timer.
    unsafe { timer.write(hrtimer(Deferred::new(), run)) }
}

pub(super) unsafe fn hrtimer_start_range_ns(timer: *mut hrtimer, _: i64, _: u64, _: u32) {
    // SAFETY: The timer is set up.
    unsafe { &(*timer).0 }.make_due();
    LAST_TIMER.set(timer);
}

pub(super) unsafe fn hrtimer_cancel(timer: *mut hrtimer) {
    // SAFETY: The timer is set up.
    unsafe { &(*timer).0 }.run_if_due(|| {});
}

/// Lets the timer that was started last run out, unless it has been cancelled.
pub(crate) fn fire_timer() {
    let timer = LAST_TIMER.get();
    // SAFETY: A scenario keeps its objects until its threads have ended.
    if let Some(hrtimer(deferred, run)) = unsafe { timer.as_ref() } {
        // SAFETY: As above.
        deferred.run_if_due(|| _ = unsafe { run.unwrap()(timer) });
    }
}

pub(super) unsafe fn rdma_rs_call_on_cpu(
    cpu: u32,
    _: *mut call_single_data_t,
    run: Callback<c_void>,
    argument: *mut c_void,
) -> i32 {
    if !machine::can_spawn() {
        return -1;
    }
    Callbacks::start();
    machine::spawn(cpu, move || {
        // SAFETY: The caller vouches for the call.
        unsafe { run.unwrap()(argument) };
        Callbacks::end();
    });
    0
}
