// SPDX-License-Identifier: GPL-2.0

//! For the tests: two connected QPs with a CQ and a region each, and the records of their work.

pub(super) use super::model::{kind, status};
use super::Checker;
pub(super) use super::Rule;
use crate::control::abi::*;
pub(super) use crate::control::abi::{Body, QpModified, SendPosted};

pub(super) const DEVICE: u64 = 3;
pub(super) const PID: u64 = 100;
/// `A` sends, and `B` receives.
pub(super) const A: u64 = 17;
pub(super) const B: u64 = 18;
pub(super) const A_CQ: u64 = 1;
pub(super) const B_CQ: u64 = 2;
pub(super) const LKEY: u64 = 0x100;
pub(super) const RKEY: u64 = 0x200;
pub(super) const LOCAL: u64 = 0x10_0000;
pub(super) const REMOTE: u64 = 0x20_0000;
pub(super) const SIZE: u64 = 0x1_0000;
pub(super) const CQ_ENTRIES: u64 = 8;
pub(super) const DEPTH: u64 = 16;
pub(super) const MTU: u64 = 1024;
const PD: u64 = 1;

/// `offset` is into `B`'s region.
pub(super) fn write(wr_id: u64, offset: u64, len: u64) -> SendPosted {
    SendPosted {
        qp: A,
        wr_id,
        opcode: Opcode::Write as u64,
        signaled: 1,
        len,
        remote_addr: REMOTE + offset,
        rkey: RKEY,
        ..Default::default()
    }
}

pub(super) fn read(wr_id: u64, offset: u64, len: u64) -> SendPosted {
    SendPosted {
        opcode: Opcode::Read as u64,
        ..write(wr_id, offset, len)
    }
}

pub(super) fn fenced(request: SendPosted) -> SendPosted {
    SendPosted {
        fenced: 1,
        ..request
    }
}

fn sge(address: u64, len: u64, key: u64) -> Vec<u8> {
    let halves = [len as u32, key as u32].map(u32::to_ne_bytes);
    [&address.to_ne_bytes(), halves.as_flattened()].concat()
}

#[derive(Default)]
pub(super) struct Scene {
    pub(super) checker: Checker,
    pub(super) time: u64,
}

impl Scene {
    pub(super) fn connected() -> Self {
        Self::of(kind::RC)
    }

    pub(super) fn of(kind: u64) -> Self {
        let mut scene = Self::default();
        for (qp, cq, key, address) in [(A, A_CQ, LKEY, LOCAL), (B, B_CQ, RKEY, REMOTE)] {
            scene.log(Body::CqCreated(CqCreated {
                cq,
                pid: PID,
                entries: CQ_ENTRIES,
            }));
            scene.log(Body::Registered(Registered {
                key,
                pid: PID,
                pd: PD,
                address,
                iova: address,
                len: SIZE,
                access: 0xf,
            }));
            scene.create(qp, kind, cq).modify(qp, |_| ());
        }
        scene
    }

    fn log_with(&mut self, body: Body, data: &[u8]) -> &mut Self {
        let head = Head {
            time: self.time,
            device: DEVICE,
            ..Default::default()
        };
        self.checker
            .take(&[(head, body, data)], Vec::new(), self.time);
        self
    }

    pub(super) fn log(&mut self, body: Body) -> &mut Self {
        self.log_with(body, &[])
    }

    pub(super) fn create(&mut self, qp: u64, kind: u64, cq: u64) -> &mut Self {
        self.log(Body::QpCreated(QpCreated {
            qp,
            pid: PID,
            kind,
            pd: PD,
            send_cq: cq,
            recv_cq: cq,
            max_send_wr: DEPTH,
            max_recv_wr: DEPTH,
            ..Default::default()
        }))
    }

    /// Takes `qp` to RTS with attributes that suit the other, but for `change`.
    pub(super) fn modify(&mut self, qp: u64, change: impl FnOnce(&mut QpModified)) -> &mut Self {
        let mut attr = QpModified {
            qp,
            state: 3,
            dest_qp: A + B - qp,
            mtu: MTU,
            max_rd_atomic: 16,
            max_dest_rd_atomic: 16,
            access: 0xf,
            ..Default::default()
        };
        change(&mut attr);
        self.log_with(Body::QpModified(attr), &[1; 32])
    }

    /// `offset` is into `A`'s region.
    pub(super) fn post(&mut self, request: SendPosted, offset: u64) -> &mut Self {
        self.log_with(
            Body::SendPosted(request),
            &sge(LOCAL + offset, request.len, LKEY),
        )
    }

    pub(super) fn done(&mut self, wr_id: u64, status: u64) -> &mut Self {
        self.log(Body::SendDone(SendDone {
            qp: A,
            wr_id,
            status,
            entry: 1,
        }))
    }

    pub(super) fn polled(&mut self, cq: u64, count: u64) -> &mut Self {
        self.log(Body::Polled(Polled { cq, count }))
    }

    /// A receive of 64 bytes at `offset` into `B`'s region.
    pub(super) fn take(&mut self, wr_id: u64, offset: u64, queued: u64) -> &mut Self {
        let taken = ReceiveTaken {
            qp: B,
            srq: 0,
            wr_id,
            queued,
        };
        self.log_with(Body::ReceiveTaken(taken), &sge(REMOTE + offset, 64, RKEY))
    }

    /// Its CQE's number is the `wr_id`.
    pub(super) fn received(&mut self, wr_id: u64, len: u64) -> &mut Self {
        self.log(Body::ReceiveDone(ReceiveDone {
            qp: B,
            cq: B_CQ,
            wr_id,
            status: 0,
            len,
            written: 1,
            entry: wr_id,
        }))
    }

    pub(super) fn count(&mut self, qp: u64, counter: &str) -> &mut Self {
        self.log_with(Body::Counted(Counted { qp }), counter.as_bytes())
    }

    /// Takes the findings so far, which must be of these rules.
    #[track_caller]
    pub(super) fn expect(&mut self, rules: &[Rule]) -> &mut Self {
        let findings = std::mem::take(&mut self.checker.findings);
        assert!(
            findings.iter().map(|it| &it.rule).eq(rules),
            "{findings:#?}"
        );
        self
    }
}
