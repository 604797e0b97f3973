// SPDX-License-Identifier: GPL-2.0

//! A model of two CPUs. Each task and each interrupt is a thread, which ends with its softirqs.
//!
//! The threads of a model take turns on one real thread, so plain `thread_local!` data is shared
//! among them. It keeps the books, and orders nothing.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use loom::thread::{self, JoinHandle};

/// How often a schedule may interrupt a thread, unless `LOOM_MAX_PREEMPTIONS` says.
const PREEMPTIONS: usize = 2;
/// Loom's limit, less the first thread.
const MAX_SPAWNED: usize = 3;

type Work = Box<dyn FnOnce()>;

loom::thread_local! {
    static CPU: Cell<u32> = Cell::new(0);
    static SOFTIRQS: RefCell<VecDeque<Work>> = RefCell::default();
}

thread_local! {
    static THREADS: RefCell<Vec<Option<JoinHandle<()>>>> = RefCell::default();
    static SCHEDULES: Cell<u64> = const { Cell::new(0) };
}

/// Runs `scenario`, on CPU 0, once for each schedule.
pub fn check(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.max_branches = 10_000;
    builder.check(move || {
        THREADS.take();
        crate::os::restart();
        SCHEDULES.set(SCHEDULES.get() + 1);
        scenario();
    });
    println!("{} schedules", SCHEDULES.get());
}

pub fn current_cpu() -> u32 {
    CPU.with(Cell::get)
}

pub fn can_spawn() -> bool {
    THREADS.with_borrow(Vec::len) < MAX_SPAWNED
}

pub fn spawn(cpu: u32, work: impl FnOnce() + 'static) {
    let thread = thread::spawn(move || {
        CPU.with(|current| current.set(cpu));
        work();
        run_softirqs();
    });
    THREADS.with_borrow_mut(|threads| threads.push(Some(thread)));
}

pub fn raise_softirq(work: impl FnOnce() + 'static) {
    SOFTIRQS.with(|due| due.borrow_mut().push_back(Box::new(work)));
}

pub fn run_softirqs() {
    while let Some(work) = SOFTIRQS.with(|due| due.borrow_mut().pop_front()) {
        work();
    }
}

/// Waits until nothing is left to run.
pub fn settle() {
    run_softirqs();
    while let Some(thread) = THREADS.with_borrow_mut(|all| all.iter_mut().find_map(Option::take)) {
        thread.join().unwrap();
    }
}
