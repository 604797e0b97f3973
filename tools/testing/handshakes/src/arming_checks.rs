// SPDX-License-Identifier: GPL-2.0

//! Whoever arms a CQ and then finds it empty hears of the next completion.

use crate::machine::{check, settle, spawn};
use crate::os::rdma::{Handle, Rings, Udata};
use crate::os::sync::loan::Owner;
use crate::os::uapi;
use crate::provider;
use crate::queue::cq::{new_ring, CompletionQueue};
use crate::queue::cqe::Origin;
use crate::queue::ring::RingOptions;
use crate::roce::work::{Request, Status};

const COMPLETIONS: usize = 2;

/// Makes a CQ, to which the other CPU starts to add.
fn busy_cq(handle: &Owner<Handle>, udata: Option<Udata<'_>>) -> Owner<CompletionQueue> {
    let ring = new_ring(3, false, RingOptions::default()).unwrap();
    ring.export(udata.as_ref()).unwrap();
    let cq = CompletionQueue::new(ring, false, udata.is_none(), handle.lend()).unwrap();
    let (queue, origin) = (
        cq.lend(),
        Origin {
            token: handle.token(),
            ..Origin::default()
        },
    );
    spawn(1, move || {
        for _ in 0..COMPLETIONS {
            assert!(queue
                .complete_send(origin, &Request::default(), Status::Success)
                .is_ok());
        }
    });
    cq
}

#[test]
fn a_process_arms_and_polls() {
    check(|| {
        let (handle, rings) = (
            Owner::from_value(Handle::default()).unwrap(),
            Rings::default(),
        );
        let udata = Udata {
            request: &[],
            response_len: 64,
            rings: rings.clone(),
        };
        let cq = busy_cq(&handle, Some(udata));
        let mut ring = provider::map::<uapi::ib_uverbs_wc>(rings.take().remove(0));
        cq.arm(false);
        let mut polled = 0;
        while ring.oldest().is_some() {
            ring.consume();
            polled += 1;
        }
        settle();
        cq.silence();
        assert!(
            polled == COMPLETIONS || handle.calls() == 1,
            "lost a wake-up"
        );
    });
}

#[test]
fn a_kernel_caller_polls_and_arms() {
    check(|| {
        let handle = Owner::from_value(Handle::default()).unwrap();
        let cq = busy_cq(&handle, None);
        let mut polled = 0;
        cq.poll(COMPLETIONS, |_| polled += 1);
        while cq.arm(false) {
            cq.poll(COMPLETIONS, |_| polled += 1);
        }
        settle();
        cq.silence();
        assert!(
            polled == COMPLETIONS || handle.calls() > 0,
            "lost a wake-up"
        );
    });
}
