// SPDX-License-Identifier: GPL-2.0

//! A worker takes every packet and every request that it is given, from any CPU at any moment.

use super::demux::Dispatch::{self, Deferred, Direct};
use super::device::Device;
use super::{QpEngine, ReceiveHalf, SendHalf};
use crate::machine::{check, run_softirqs, settle, spawn};
use crate::os::net::{Creator, Datagrams};
use crate::os::rdma::{Handle, Rings, Udata};
use crate::os::sync::loan::Owner;
use crate::os::sync::table::Entry;
use crate::os::uapi;
use crate::provider;
use crate::queue::ring::{Consumer, Ring};
use crate::roce::number::Qpn;
use crate::roce::opcode::Transport;
use crate::roce::qp::State;
use crate::sched::placement::LONG_MESSAGE;

/// This many posts in a row make a stream, after which the next starts the polling.
const STREAM: u32 = 8;

struct Qp {
    _entry: Entry<QpEngine>,
    engine: Owner<QpEngine>,
    _handle: Owner<Handle>,
    ring: provider::Ring<uapi::rxe_recv_wqe>,
}

impl Qp {
    fn new(receive: ReceiveHalf) -> Self {
        let (device, rings) = (Device::new().unwrap(), Rings::default());
        let ring = Ring::new(3, 64, Default::default()).unwrap();
        ring.export(Some(&Udata {
            request: &[],
            response_len: 0,
            rings: rings.clone(),
        }))
        .unwrap();
        let entry = Entry::reserve(&device.qps).unwrap();
        let handle = Owner::from_value(Handle::default()).unwrap();
        let (number, send) = (Qpn::new(entry.number()), SendHalf::new(Consumer::new(ring)));
        let engine = QpEngine::start(
            &device,
            number,
            Transport::Rc,
            Creator::Process,
            handle.lend(),
            (Some(send), Some(receive)),
            None,
        )
        .unwrap();
        engine.reconfigure(|_, _| Ok(State::ReadyToSend)).unwrap();
        run_softirqs();
        Self {
            _entry: entry.publish(engine.lend()),
            engine,
            _handle: handle,
            ring: provider::map(rings.take().remove(0)),
        }
    }

    /// Posts as our provider does or, without `checks_polling`, as the stock one does.
    fn post(&mut self, checks_polling: bool) {
        self.ring.produce(1);
        if !(checks_polling && self.ring.is_polled()) {
            self.engine.ring_doorbell().unwrap();
        }
    }

    /// Posts until the other CPU has been asked to poll.
    fn start_stream(&mut self) {
        (0..=STREAM).for_each(|_| self.post(false));
    }

    fn on_other_cpu(&self, work: impl FnOnce(&QpEngine) + 'static) {
        let engine = self.engine.lend();
        spawn(1, move || work(&engine));
    }

    /// Lets everything run to its end, and returns the halves.
    fn finish(&self) -> (SendHalf, kernel::prelude::KBox<ReceiveHalf>) {
        settle();
        self.engine.stop();
        self.engine
            .inspect(|_, halves| halves.send.take().zip(halves.receive.take()))
            .unwrap()
    }
}

fn two_cpus_bring_packets(faults: bool, first: (usize, Dispatch), second: (usize, Dispatch)) {
    check(move || {
        let qp = Qp::new(ReceiveHalf {
            faults,
            ..Default::default()
        });
        qp.on_other_cpu(move |qp| qp.take_requests(Datagrams(second.0), second.1));
        qp.engine.take_requests(Datagrams(first.0), first.1);
        assert_eq!(qp.finish().1.taken.len(), 2, "lost a wake-up");
    });
}

#[test]
fn a_packet_meets_a_run() {
    two_cpus_bring_packets(false, (1, Direct), (1, Direct));
    two_cpus_bring_packets(false, (1, Direct), (1, Deferred));
    two_cpus_bring_packets(false, (1, Deferred), (1, Deferred));
}

#[test]
fn a_packet_for_another_cpu_meets_a_run() {
    check(|| {
        let qp = Qp::new(ReceiveHalf::default());
        for len in [LONG_MESSAGE as usize, 1, 2] {
            qp.engine.take_requests(Datagrams(len), Direct);
        }
        assert_eq!(
            qp.finish().1.taken[1..],
            [1, 2],
            "lost a wake-up, or the order"
        );
    });
}

#[test]
fn a_packet_meets_a_page_fault() {
    two_cpus_bring_packets(true, (1, Direct), (1, Direct));
}

#[test]
fn packets_keep_their_order() {
    for first in [Direct, Deferred] {
        check(move || {
            let qp = Qp::new(ReceiveHalf::default());
            qp.on_other_cpu(QpEngine::schedule_receive);
            qp.engine.take_requests(Datagrams(1), first);
            qp.engine.take_requests(Datagrams(2), Direct);
            assert_eq!(qp.finish().1.taken, [1, 2], "lost a wake-up, or the order");
        });
    }
}

#[test]
fn an_error_reaches_the_other_worker() {
    check(|| {
        let mut qp = Qp::new(ReceiveHalf {
            fails: true,
            ..Default::default()
        });
        qp.on_other_cpu(|qp| qp.take_requests(Datagrams(1), Direct));
        qp.post(false);
        assert_eq!(qp.finish().0.state, State::Error, "lost a wake-up");
    });
}

#[test]
fn a_doorbell_meets_a_run() {
    check(|| {
        let mut qp = Qp::new(ReceiveHalf::default());
        qp.on_other_cpu(QpEngine::schedule_send);
        qp.post(false);
        assert_eq!(qp.finish().0.taken, 1, "lost a wake-up");
    });
}

fn a_post_meets_the_polling(checks_polling: bool) {
    check(move || {
        let mut qp = Qp::new(ReceiveHalf::default());
        qp.start_stream();
        qp.post(checks_polling);
        assert_eq!(qp.finish().0.taken, STREAM + 2, "lost a wake-up");
    });
}

#[test]
fn a_post_of_our_provider_meets_the_polling() {
    a_post_meets_the_polling(true);
}

#[test]
fn a_doorbell_meets_the_polling() {
    a_post_meets_the_polling(false);
}

#[test]
fn a_stopped_worker_does_not_claim_to_poll() {
    check(|| {
        let mut qp = Qp::new(ReceiveHalf::default());
        qp.start_stream();
        qp.engine.stop();
        settle();
        assert!(!qp.ring.is_polled(), "lost a wake-up");
    });
}
