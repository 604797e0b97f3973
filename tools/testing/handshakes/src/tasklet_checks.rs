// SPDX-License-Identifier: GPL-2.0

//! A tasklet runs after each request, and nothing of it is left once it has been stopped.

use std::sync::atomic::{AtomicU32, Ordering};

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};

use crate::machine::{check, settle, spawn};
use crate::os::sync::loan::Owner;
use crate::os::tasklet::Tasklet;
use crate::os::{fire_timer, Callbacks};

#[pin_data]
struct Worker {
    #[pin]
    tasklet: Tasklet<Worker>,
    posted: Atomic<u32>,
    seen: AtomicU32,
}

const REQUESTS: [fn(&Tasklet<Worker>); 4] = [
    Tasklet::schedule,
    |tasklet| tasklet.schedule_on(0),
    |tasklet| tasklet.schedule_on(1),
    |tasklet| {
        tasklet.schedule_at(0);
        fire_timer();
    },
];

fn worker() -> Owner<Worker> {
    let run = |worker: &Worker| {
        worker
            .seen
            .store(worker.posted.load(Relaxed), Ordering::Relaxed)
    };
    let worker = Owner::new(pin_init!(Worker {
        tasklet <- Tasklet::new(run),
        posted: Atomic::new(0),
        seen: AtomicU32::new(0),
    }))
    .unwrap();
    worker.tasklet.start(worker.lend());
    worker
}

#[test]
fn a_run_follows_each_request() {
    for (first, second) in [(0, 0), (2, 0), (2, 1), (2, 2), (0, 3)] {
        check(move || {
            let post = |worker: &Worker, request: usize| {
                worker.posted.fetch_add(1, Relaxed);
                REQUESTS[request](&worker.tasklet);
            };
            let worker = worker();
            let loan = worker.lend();
            spawn(1, move || post(&loan, second));
            post(&worker, first);
            settle();
            assert_eq!(worker.seen.load(Ordering::Relaxed), 2, "lost a wake-up");
            worker.tasklet.stop();
        });
    }
}

#[test]
fn nothing_outlasts_stop() {
    for request in REQUESTS
        .into_iter()
        .chain([(|tasklet| tasklet.schedule_at(0)) as fn(&Tasklet<Worker>)])
    {
        check(move || {
            let worker = worker();
            let loan = worker.lend();
            spawn(1, move || request(&loan.tasklet));
            worker.tasklet.stop();
            let (left, started) = (Callbacks::outstanding(), Callbacks::started());
            settle();
            assert_eq!(
                (left, Callbacks::started()),
                (0, started),
                "work outlasted its stop"
            );
        });
    }
}
