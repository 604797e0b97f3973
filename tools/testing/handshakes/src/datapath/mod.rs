// SPDX-License-Identifier: GPL-2.0

//! The module's own workers, around models of the two halves of a queue pair.

#[path = "../../../../../rxe_rs/datapath/engine.rs"]
mod engine;
#[path = "../../../../../rxe_rs/datapath/inbox.rs"]
mod inbox;
#[path = "../../../../../rxe_rs/datapath/state.rs"]
mod state;
#[path = "../../../../../rxe_rs/datapath/worker.rs"]
mod worker;

mod checks;
mod device;
mod halves;

use std::marker::PhantomData;

use crate::roce::counter::Counter;
use crate::roce::number::Qpn;
use crate::roce::qp::State;
use device::Device;
pub(crate) use engine::QpEngine;
use halves::{ReceiveHalf, SendHalf};

/// No QP is in a session.
pub(crate) struct Watch;

impl Watch {
    fn reset(&self) {}
}

/// Counts and traces nothing.
#[derive(Clone, Copy)]
pub(crate) struct Stats<'a>(PhantomData<&'a Device>);

impl<'a> Stats<'a> {
    fn of_qp(_: &'a Device, _: Qpn, _: u32) -> Self {
        Self(PhantomData)
    }

    fn count(self, _: Counter, _: usize) {}

    fn trace_state(self, _: u32, _: State) {}
}

/// Two CPUs without load, whose input queues are empty.
mod cpus {
    pub(super) struct Machine;

    impl crate::sched::placement::Cpus for Machine {
        fn neighbours(&self, _: u32) -> impl Iterator<Item = u32> {
            0..2
        }

        fn is_reachable(&self, cpu: u32) -> bool {
            crate::os::cpu::is_reachable(cpu)
        }

        fn load(&self, _: u32) -> u32 {
            0
        }

        fn add_load(&self, _: u32, _: i32) {}

        fn input_queue_len(&self) -> u32 {
            0
        }
    }
}

mod counters {
    pub(super) const UNBOUND: u32 = 0;
}

mod demux {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) enum Dispatch {
        Direct,
        Deferred,
    }
}

/// A batch is one packet, which says nothing.
mod packets {
    use std::ops::ControlFlow;

    use super::Stats;
    use crate::os::net::Datagrams;
    use crate::roce::counter::Counter;
    use crate::roce::header::Header;
    use crate::roce::ip_udp::Gid;
    use crate::roce::opcode::Opcode;

    pub(super) type Payload<'a> = &'a Datagrams;

    pub(super) fn count(_: &Datagrams) -> usize {
        1
    }

    pub(super) fn refusing(
        _: Stats<'_>,
        _: Counter,
    ) -> impl FnMut(&Header, &mut Payload<'_>) -> ControlFlow<()> {
        |_, _| ControlFlow::Continue(())
    }

    pub(super) fn for_each(
        _: Stats<'_>,
        mut batch: &Datagrams,
        _: Option<Gid>,
        handle: &mut impl FnMut(&Header, &mut Payload<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<usize> {
        let header = Header::new(
            Opcode::decode(0).unwrap(),
            Default::default(),
            Default::default(),
        );
        handle(&header, &mut batch).map_break(|()| 0)
    }
}
