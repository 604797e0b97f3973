// SPDX-License-Identifier: GPL-2.0

//! The outstanding work requests of one queue of a kernel caller.

use kernel::prelude::*;
use kernel::sync::{new_spinlock_irq, SpinLockIrq};

use super::super::{CqHandle, QpHandle, Sge};
use super::FastRegistration;
use crate::os::refusal::OrRefuse;
use crate::os::sync::loan::{Loan, Owner};

/// The kind of a queue, which is the top byte of its ledger's number.
#[derive(Clone, Copy)]
pub(in super::super) enum Queue {
    Send = 1 << 24,
    Receive = 2 << 24,
    Shared = 3 << 24,
}

impl Queue {
    /// The number of the ledger, from that of the QP or the SRQ.
    pub(in super::super) fn ledger(self, number: u32) -> u32 {
        self as u32 | (number & 0xff_ffff)
    }
}

/// What a request lets the device do.
#[derive(Clone, Copy)]
pub(in super::super) enum Permit {
    Read,
    Write,
    Register(FastRegistration),
    /// Nothing: its end takes the pages of this key back.
    Invalidate(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Record {
    serial: u32,
    pub(super) wr_id: u64,
    pub(super) permit: Permit,
    /// The total length of its SGEs.
    pub(super) len: u32,
}

/// A request is in the slot that the low bits of its serial name.
pub(in super::super) struct Records {
    number: u32,
    /// The PD's `local_dma_lkey`. Only an SGE with this key holds a kernel address.
    lkey: u32,
    pub(super) next: u32,
    /// A power of two of them.
    slots: KVVec<Option<Record>>,
    /// `max_sge` for each slot: those SGEs that hold kernel addresses, and empty ones.
    buffers: KVVec<Sge>,
    max_sge: usize,
}

impl Records {
    /// Has a slot more than the queue, for a request that has left that and not yet completed.
    fn new(number: u32, lkey: u32, (max_wr, max_sge): (u32, u32)) -> Result<Self> {
        let slots = (max_wr as usize).saturating_add(1).next_power_of_two();
        let max_sge = max_sge.max(1) as usize;
        Ok(Self {
            number,
            lkey,
            next: 0,
            slots: KVVec::from_elem(None, slots, GFP_KERNEL)?,
            buffers: KVVec::from_elem(Sge::default(), slots.saturating_mul(max_sge), GFP_KERNEL)?,
            max_sge,
        })
    }

    fn slot(&mut self, serial: u32) -> Option<(&mut Option<Record>, &mut [Sge])> {
        let index = serial as usize & self.slots.len().wrapping_sub(1);
        let buffers = self.buffers.chunks_exact_mut(self.max_sge).nth(index);
        self.slots.get_mut(index).zip(buffers)
    }

    /// The outstanding request that has `ticket`, and its buffers. A ticket is the ledger's number
    /// above the request's serial.
    pub(super) fn get(&mut self, ticket: u64) -> Option<(&mut Record, &[Sge])> {
        let (record, buffers) = self.slot(ticket as u32)?;
        let record = record.as_mut().filter(|it| it.serial == ticket as u32)?;
        Some((record, buffers))
    }

    /// Gives `post` a ticket, and enters the request if that accepts it.
    pub(in super::super) fn enter(
        &mut self,
        (wr_id, permit, sges): (u64, Permit, &[Sge]),
        post: impl FnOnce(u64) -> Result,
    ) -> Result {
        // An SRQ's receives complete in any order, so the next slot may still be in use.
        let (next, lkey) = (self.next, self.lkey);
        let serial = (0..self.slots.len() as u32)
            .map(|skipped| next.wrapping_add(skipped))
            .find(|&serial| self.slot(serial).is_some_and(|(slot, _)| slot.is_none()))
            .or_refuse(ENOMEM, "the queue is full")?;
        post((u64::from(self.number) << 32) | u64::from(serial))?;
        self.next = serial.wrapping_add(1);
        let (slot, buffers) = self.slot(serial).ok_or(EINVAL)?;
        let mut lent = sges.iter().copied().filter(|sge| sge.key == lkey);
        buffers.fill_with(|| lent.next().unwrap_or_default());
        *slot = Some(Record {
            serial,
            wr_id,
            permit,
            len: Sge::total_len(sges),
        });
        Ok(())
    }

    pub(super) fn is_of(&self, queue: Queue) -> bool {
        self.number == queue.ledger(self.number)
    }

    /// Takes the registration that a request permits, which then works only once.
    pub(super) fn spend(&mut self, ticket: u64) -> Option<FastRegistration> {
        let (record, _) = self.get(ticket)?;
        let Permit::Register(asked) = record.permit else {
            return None;
        };
        record.permit = Permit::Read;
        Some(asked)
    }

    /// Ends a request. Those of a QP end in order, because its caller takes a completion for the
    /// end of all before it: after unsignaled sends, and in `ib_drain_qp`.
    pub(super) fn redeem(&mut self, ticket: u64) -> Option<Record> {
        if !self.is_of(Queue::Shared) && self.get(ticket.wrapping_sub(1)).is_some() {
            return None;
        }
        let (slot, _) = self.slot(ticket as u32)?;
        slot.take_if(|record| record.serial == ticket as u32)
    }
}

/// The objects that a queue belongs to.
pub(in super::super) struct Place {
    /// See [`Queue::ledger`].
    pub(in super::super) number: u32,
    /// An SRQ has none.
    pub(in super::super) qp: Option<Loan<QpHandle>>,
    /// The address of the SRQ, or of its XRC domain. A QP takes from the SRQs that have the same.
    pub(in super::super) source: usize,
    /// A basic SRQ and an XRC target have none, and use that of their counterpart.
    pub(in super::super) cq: Option<Loan<CqHandle>>,
}

/// The ledger of a send queue, a receive queue or an SRQ.
#[pin_data(PinnedDrop)]
pub(in super::super) struct Ledger {
    #[pin]
    pub(in super::super) records: SpinLockIrq<Records>,
    pub(super) place: Place,
}

impl Ledger {
    pub(super) fn new(place: Place, lkey: u32, size: (u32, u32)) -> Result<Owner<Self>> {
        let records = Records::new(place.number, lkey, size)?;
        Owner::new(pin_init!(Self {
            records <- new_spinlock_irq!(records),
            place,
        }))
    }

    /// Forgets all requests. As on NICs, their completions go too.
    pub(in super::super) fn reset(&self) {
        self.records.lock().slots.fill(None);
        if let Some(cq) = self.place.cq.as_ref().and_then(|cq| cq.kernel()) {
            cq.forget(self.place.number);
        }
    }

    /// Makes room for `max_wr` requests.
    pub(in super::super) fn grow(&self, max_wr: u32) -> Result {
        let Records { lkey, max_sge, .. } = *self.records.lock();
        let mut new = Records::new(self.place.number, lkey, (max_wr, max_sge as u32))?;
        let old = &mut *self.records.lock();
        if new.slots.len() > old.slots.len() {
            for (record, buffers) in old.slots.iter().zip(old.buffers.chunks(old.max_sge)) {
                if let Some((slot, to)) = record.and_then(|record| new.slot(record.serial)) {
                    *slot = *record;
                    to.iter_mut().zip(buffers).for_each(|(to, sge)| *to = *sge);
                }
            }
            new.next = old.next;
            core::mem::swap(old, &mut new);
        }
        Ok(())
    }
}

#[pinned_drop]
impl PinnedDrop for Ledger {
    fn drop(self: Pin<&mut Self>) {
        self.reset();
    }
}
