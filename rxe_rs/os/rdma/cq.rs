// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use core::marker::PhantomData;

use kernel::prelude::*;

use super::device::{driver, DeviceObject};
use super::object::{errno, Object};
use super::{Driver, QpToken, Udata, PORT};
use crate::os::bindings::{self, ib_cq};
use crate::os::sync::loan::{Loan, Owner};

/// A completion, as a kernel caller polls it.
pub(crate) struct WorkCompletion {
    pub(crate) wr_id: u64,
    pub(crate) status: bindings::ib_wc_status,
    pub(crate) opcode: bindings::ib_wc_opcode,
    pub(crate) flags: u32,
    pub(crate) byte_len: u32,
    /// Immediate data in network byte order, or the invalidated key.
    pub(crate) imm_or_rkey: u32,
    pub(crate) qp: QpToken,
    pub(crate) source_qp: u32,
    pub(crate) vlan: u16,
    pub(crate) network_type: u8,
}

impl WorkCompletion {
    fn to_c(&self, qp: *mut bindings::ib_qp) -> bindings::ib_wc {
        let mut wc = bindings::ib_wc {
            status: self.status,
            opcode: self.opcode,
            byte_len: self.byte_len,
            qp,
            src_qp: self.source_qp,
            wc_flags: self.flags as c_int,
            port_num: PORT,
            vlan_id: self.vlan,
            network_hdr_type: self.network_type,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = self.wr_id;
        wc.ex.imm_data = self.imm_or_rkey;
        wc
    }
}

/// A completion queue.
pub(crate) trait CqOps<D: Driver>: Sized + Send + Sync {
    /// `entries` is the least capacity, and becomes the actual one.
    fn create(
        device: &D,
        entries: &mut u32,
        flags: u32,
        handle: Loan<CqHandle>,
        udata: Option<Udata<'_>>,
    ) -> Result<Self>;

    fn resize(&self, entries: &mut u32, udata: Udata<'_>) -> Result;

    /// Passes up to `max` completions to `take`. May be called in any context.
    fn poll(&self, max: usize, take: impl FnMut(&WorkCompletion));

    /// Arms the queue, and returns whether it holds completions. May be called in any context.
    fn arm(&self, solicited_only: bool) -> bool;

    /// Waits for the handlers, and never calls them again. The core then cancels their work.
    fn silence(&self);
}

/// The way to a completion queue's handlers, which run without sleeping.
///
/// # Invariants
///
/// The pointer is valid as long as this exists.
pub(crate) struct CqHandle(*mut ib_cq);

// SAFETY: The handlers may be called on any CPU.
unsafe impl Send for CqHandle {}
// SAFETY: As above.
unsafe impl Sync for CqHandle {}

impl CqHandle {
    /// Calls the completion handler. Its owner expects one call at a time.
    pub(crate) fn completed(&self) {
        // SAFETY: By the invariant; the handler and its context are set before the queue is armed.
        unsafe {
            if let Some(handler) = (*self.0).comp_handler {
                handler(self.0, (*self.0).cq_context);
            }
        }
    }

    pub(crate) fn overflowed(&self) {
        // SAFETY: By the invariant.
        unsafe {
            let mut event = bindings::ib_event {
                device: (*self.0).device,
                event: bindings::IB_EVENT_CQ_ERR,
                ..Default::default()
            };
            event.element.cq = self.0;
            if let Some(handler) = (*self.0).event_handler {
                handler(&mut event, (*self.0).cq_context);
            }
        }
    }
}

/// The data is dropped first; the handle then waits for any loan that has outlived it.
pub(super) type CqObject<D> = Object<ib_cq, (<D as Driver>::Cq, Owner<CqHandle>)>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = CqObject::<D>::SIZE;
    ops.create_cq = Some(Adapter::<D>::create_cq);
    ops.resize_user_cq = Some(Adapter::<D>::resize_user_cq);
    ops.poll_cq = Some(Adapter::<D>::poll_cq);
    ops.req_notify_cq = Some(Adapter::<D>::req_notify_cq);
    ops.pre_destroy_cq = Some(Adapter::<D>::pre_destroy_cq);
    ops.destroy_cq = Some(CqObject::<D>::destroy_op);
}

struct Adapter<D>(PhantomData<D>);

#[allow(clippy::missing_safety_doc)]
impl<D: Driver> Adapter<D> {
    unsafe extern "C" fn create_cq(
        cq: *mut ib_cq,
        attr: *const bindings::ib_cq_init_attr,
        attrs: *mut bindings::uverbs_attr_bundle,
    ) -> c_int {
        // SAFETY: The core passes a new object of our size, with its device set.
        unsafe {
            CqObject::<D>::create("create_cq", cq, || {
                // INVARIANT: The handle is destroyed before the queue is freed.
                let handle = Owner::from_value(CqHandle(cq))?;
                let udata = Udata::from_attrs(attrs);
                let mut entries = (*attr).cqe;
                let data = D::Cq::create(
                    driver((*cq).device),
                    &mut entries,
                    (*attr).flags,
                    handle.lend(),
                    udata,
                )?;
                (*cq).cqe = entries as c_int;
                Ok((data, handle))
            })
        }
    }

    unsafe extern "C" fn resize_user_cq(
        cq: *mut ib_cq,
        mut entries: c_uint,
        udata: *mut bindings::ib_udata,
    ) -> c_int {
        // SAFETY: The core passes a live queue, and its command's `udata`.
        errno("resize_user_cq", unsafe {
            Udata::from_raw(udata)
                .ok_or(EINVAL)
                .and_then(|udata| CqObject::<D>::get(cq).0.resize(&mut entries, udata))
                .map(|()| (&raw mut (*cq).cqe).write_volatile(entries as c_int))
        })
    }

    unsafe extern "C" fn poll_cq(
        cq: *mut ib_cq,
        max: c_int,
        completions: *mut bindings::ib_wc,
    ) -> c_int {
        let mut count = 0;
        // SAFETY: The core passes a live queue, whose device is ours.
        let qps = &unsafe { DeviceObject::<D>::get((*cq).device) }.kernel_qps;
        // SAFETY: The core passes a live queue.
        unsafe { CqObject::<D>::get(cq) }
            .0
            .poll(max.max(0) as usize, |completion| {
                if let Some(qp) = qps.get(completion.qp.0 as u32).filter(|_| count < max) {
                    // SAFETY: The caller has room for `max` completions.
                    unsafe { completions.add(count as usize).write(completion.to_c(qp.0)) };
                    count = count.wrapping_add(1);
                }
            });
        count
    }

    unsafe extern "C" fn pre_destroy_cq(cq: *mut ib_cq) -> c_int {
        // SAFETY: The core passes a live queue.
        unsafe { CqObject::<D>::get(cq) }.0.silence();
        0
    }

    unsafe extern "C" fn req_notify_cq(
        cq: *mut ib_cq,
        flags: bindings::ib_cq_notify_flags,
    ) -> c_int {
        let solicited_only = flags & bindings::IB_CQ_SOLICITED_MASK == bindings::IB_CQ_SOLICITED;
        // SAFETY: The core passes a live queue.
        let pending = unsafe { CqObject::<D>::get(cq) }.0.arm(solicited_only);
        (pending && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
    }
}
