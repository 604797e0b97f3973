// SPDX-License-Identifier: GPL-2.0

//! The entries of a CQ that a kernel caller polls. Each is made from a ticket of a [`Ledger`].

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, SpinLockIrq};

use super::super::types::{Arrival, Cqe, WcFlags, WcOpcode};
use super::super::QpHandle;
use super::ledger::Record;
use super::{key_index, Callers, Drain, Ledger, Permit, Queue};
use crate::os::fifo::Fifo;
use crate::os::refusal::{refuse, OrRefuse};
use crate::os::sync::loan::Loan;

/// A completion that has yet to be polled.
#[derive(Clone, Copy, Default)]
pub(in super::super) struct Pending {
    pub(in super::super) cqe: Cqe,
    pub(in super::super) arrival: Option<Arrival>,
    /// The ledgers of the request and of the QP, which differ with an SRQ, and their source.
    ledgers: [u32; 2],
    source: usize,
}

/// A kernel caller's CQ. All methods may be called in any context.
#[pin_data]
pub(crate) struct KernelCq {
    #[pin]
    entries: SpinLockIrq<Fifo<Pending>>,
    /// The completions that no call of the handler has announced.
    unannounced: Atomic<u64>,
    callers: Callers,
}

impl KernelCq {
    pub(in super::super) fn new(capacity: u32, callers: Callers) -> Result<Pin<KBox<Self>>> {
        let entries = Fifo::new(capacity, GFP_KERNEL)?;
        let this = pin_init!(Self {
            entries <- new_spinlock_irq!(entries),
            unannounced: Atomic::new(0),
            callers,
        });
        KBox::pin_init(this, GFP_KERNEL)
    }

    /// The completions that wait to be polled.
    pub(crate) fn len(&self) -> u32 {
        self.entries.lock().len()
    }

    /// Ends the request whose ticket is `cqe.wr_id`. Fails with `ENOMEM` if the CQ is full, and with `EINVAL`
    /// if the request is not outstanding, not in turn, or not for this CQ and this QP.
    pub(crate) fn complete(&self, mut cqe: Cqe, arrival: Option<Arrival>) -> Result {
        let ledger = self.callers.issuer(cqe.wr_id).ok_or(EINVAL)?;
        let qp = self.qp_of(&ledger, cqe.qp_num).ok_or(EINVAL)?;
        // Held throughout, so that a reset finds either a QP's own request or its completion.
        let mut records = ledger.records.lock();
        let drain = qp.place.qp.as_deref().and_then(QpHandle::drain);
        if !drain.is_some_and(Drain::is_connected) {
            return Err(refuse(EINVAL, "a QP completes nothing in RESET or INIT"));
        }
        let is_receive = !records.is_of(Queue::Send);
        let fits = is_receive == (cqe.opcode.0 & WcOpcode::RECV.0 != 0);
        let record = fits.then(|| records.redeem(cqe.wr_id)).flatten();
        let record = record.or_refuse(EINVAL, "a completion is out of turn, or of another kind")?;
        self.end(record);
        if cqe.wc_flags.has(WcFlags::WITH_INVALIDATE) && self.report_invalid(cqe.ex).is_none() {
            cqe.wc_flags = cqe.wc_flags.without(WcFlags::WITH_INVALIDATE);
        }
        if is_receive && cqe.opcode != WcOpcode::RECV_RDMA_WITH_IMM {
            cqe.byte_len = cqe.byte_len.min(record.len);
        }
        cqe.wr_id = record.wr_id;
        let entry = Pending {
            cqe,
            arrival,
            ledgers: [ledger.place.number, qp.place.number],
            source: qp.place.source,
        };
        // An SRQ's lock keeps neither a reset nor the last event out. Under this one, the reset
        // finds the entry, and so does a caller that polls after the event.
        let mut entries = self.entries.lock();
        let has_ended = |drain: &Drain| drain.is_over() || !drain.is_connected();
        if records.is_of(Queue::Shared) && drain.is_some_and(has_ended) {
            return Err(EINVAL);
        }
        entries.push(entry).ok_or(ENOMEM)?;
        self.unannounced.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Whether the completion handler may be called: at most once for each completion. Calls must
    /// not overlap.
    pub(in super::super) fn announce(&self) -> bool {
        let is_due = self.unannounced.load(Relaxed) > 0;
        self.unannounced.fetch_sub(is_due.into(), Relaxed);
        is_due
    }

    /// Ends a request without a completion: an unsignaled send, or a receive that is given up.
    pub(crate) fn retire(&self, wr_id: u64) {
        if let Some(ledger) = self.callers.issuer(wr_id) {
            let mut records = ledger.records.lock();
            records.redeem(wr_id).inspect(|&it| self.end(it));
        }
    }

    /// Even a failed invalidation closes the pages: a caller may look only at a later completion.
    fn end(&self, record: Record) {
        if let Permit::Invalidate(key) = record.permit {
            self.report_invalid(key);
        }
    }

    fn report_invalid(&self, key: u32) -> Option<()> {
        self.callers
            .regions
            .get(key_index(key))?
            .report_invalid(key)
    }

    /// The ledger of the QP that completes a request of `ledger`, if it does so on this CQ.
    fn qp_of(&self, ledger: &Loan<Ledger>, number: u32) -> Option<Loan<Ledger>> {
        let qp = match ledger.place.qp {
            Some(_) => ledger.clone(),
            None => self.find(Queue::Receive.ledger(number), ledger.place.source)?,
        };
        let cq = ledger.place.cq.as_ref().or(qp.place.cq.as_ref())?;
        core::ptr::eq(cq.kernel()?, self).then_some(qp)
    }

    fn find(&self, number: u32, source: usize) -> Option<Loan<Ledger>> {
        let ledger = self.callers.ledgers.get(number);
        ledger.filter(|ledger| ledger.place.source == source)
    }

    /// Takes the next completion, with its QP.
    ///
    /// An XRC target does not know the CQs of its SRQs, so its completions may outlive it.
    pub(in super::super) fn poll(&self) -> Option<(Pending, Loan<QpHandle>)> {
        let mut entries = self.entries.lock();
        core::iter::from_fn(|| entries.pop()).find_map(|entry| {
            let [_, qp] = entry.ledgers;
            Some((entry, self.find(qp, entry.source)?.place.qp.clone()?))
        })
    }

    /// Removes the completions that name a ledger. The others keep their order.
    pub(super) fn forget(&self, ledger: u32) {
        let mut entries = self.entries.lock();
        for _ in 0..entries.len() {
            let kept = entries.pop().filter(|it| !it.ledgers.contains(&ledger));
            kept.and_then(|entry| entries.push(entry));
        }
    }
}
