// SPDX-License-Identifier: GPL-2.0

//! Completion queues: `struct ib_cq`, and polling for kernel callers.

use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};

use super::device::{driver, DeviceObject};
use super::object::{errno, raise, with_handle, Handle, Object, WithHandle};
use super::types::{CqFlags, NetworkType, WcFlags, WcOpcode};
use super::{Driver, QpToken, Udata, PORT};
use crate::os::bindings::{self, ib_cq};
use crate::os::sync::loan::Loan;

/// A `struct ib_wc`, as a kernel caller polls it. For `wr_id`, see "Trust" in the parent module.
pub(crate) struct WorkCompletion {
    pub(crate) wr_id: u64,
    pub(crate) status: bindings::ib_wc_status,
    pub(crate) opcode: WcOpcode,
    pub(crate) flags: WcFlags,
    pub(crate) byte_len: u32,
    /// Immediate data in network byte order, or the invalidated key.
    pub(crate) imm_or_rkey: u32,
    pub(crate) qp: QpToken,
    pub(crate) source_qp: u32,
    pub(crate) vlan: u16,
    pub(crate) network_type: NetworkType,
}

impl WorkCompletion {
    fn to_c(&self, qp: *mut bindings::ib_qp) -> bindings::ib_wc {
        let mut wc = bindings::ib_wc {
            status: self.status,
            opcode: self.opcode.0,
            byte_len: self.byte_len,
            qp,
            src_qp: self.source_qp,
            wc_flags: self.flags.0 as c_int,
            port_num: PORT,
            vlan_id: self.vlan,
            network_hdr_type: self.network_type.0 as u8,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = self.wr_id;
        wc.ex.imm_data = self.imm_or_rkey;
        wc
    }
}

/// A completion queue.
pub(crate) trait CqOps<D: Driver>: Sized + Send + Sync {
    /// `entries` is the requested capacity, and is set to the actual one.
    fn create(
        device: &D,
        entries: &mut u32,
        flags: CqFlags,
        handle: Loan<CqHandle>,
        udata: Option<Udata<'_>>,
    ) -> Result<Self>;

    fn resize(&self, entries: &mut u32, udata: Udata<'_>) -> Result;

    /// Passes up to `max` completions to `take`. May be called in any context.
    fn poll(&self, max: usize, take: impl FnMut(&WorkCompletion));

    /// Arms the queue, and returns whether it holds completions. May be called in any context.
    fn arm(&self, solicited_only: bool) -> bool;

    /// `pre_destroy_cq`: waits for running handlers, and never calls them again. The core then
    /// cancels the work that they have queued.
    fn silence(&self);
}

/// Calls a CQ's completion handler and event handler.
pub(crate) type CqHandle = Handle<ib_cq, Atomic<u32>>;

/// The states of a [`CqHandle`]. The core finishes setting up a CQ only after `create_cq`, so the
/// handle is `NEW` until a queue is made on it. From `pre_destroy_cq` on it stays `BUSY`.
const NEW: u32 = 0;
const IDLE: u32 = 1;
const BUSY: u32 = 2;

impl CqHandle {
    /// Calls the completion handler, unless another call is running or the CQ is not in use.
    pub(crate) fn completed(&self) {
        if self.1.cmpxchg(IDLE, BUSY, Acquire).is_ok() {
            // SAFETY: By the invariant. The state shows that the core has set the CQ up, and keeps
            // the calls apart, as consumers expect.
            unsafe {
                if let Some(handler) = (*self.0).comp_handler {
                    handler(self.0, (*self.0).cq_context);
                }
            }
            self.1.store(IDLE, Release);
        }
    }

    pub(crate) fn overflowed(&self) {
        raise!(self, cq, cq_context, bindings::IB_EVENT_CQ_ERR);
    }
}

type CqObject<D> = Object<ib_cq, WithHandle<ib_cq, <D as Driver>::Cq, Atomic<u32>>>;

/// The CQ that a new QP, SRQ or WQ names, if any.
///
/// # Safety
///
/// `cq` must be null, or a CQ of `D` that the core has set up and keeps during `'a`.
pub(super) unsafe fn for_queue<'a, D: Driver>(cq: *mut ib_cq) -> Option<&'a D::Cq> {
    // SAFETY: By the requirement above.
    let (data, handle) = unsafe { CqObject::<D>::get_optional(cq) }?;
    let _ = handle.1.cmpxchg(NEW, IDLE, Release);
    Some(data)
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = CqObject::<D>::SIZE;
    ops.create_cq = Some(create_cq::<D>);
    ops.resize_user_cq = Some(resize_user_cq::<D>);
    ops.poll_cq = Some(poll_cq::<D>);
    ops.req_notify_cq = Some(req_notify_cq::<D>);
    ops.pre_destroy_cq = Some(pre_destroy_cq::<D>);
    ops.destroy_cq = Some(CqObject::<D>::destroy_op_with);
}

unsafe extern "C" fn create_cq<D: Driver>(
    cq: *mut ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    attrs: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core passes a new object of our size with its device set, and valid attributes.
    let create = |handle| unsafe {
        let (device, udata) = (driver((*cq).device), Udata::from_attrs(attrs));
        let mut entries = (*attr).cqe;
        let data = D::Cq::create(device, &mut entries, CqFlags((*attr).flags), handle, udata)?;
        (*cq).cqe = entries as c_int;
        Ok(data)
    };
    let state = Atomic::new(NEW);
    // SAFETY: As above. The data is destroyed before the CQ is freed.
    unsafe { CqObject::<D>::create("create_cq", cq, || with_handle(cq, state, create)) }
}

unsafe extern "C" fn resize_user_cq<D: Driver>(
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

unsafe extern "C" fn poll_cq<D: Driver>(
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

unsafe extern "C" fn pre_destroy_cq<D: Driver>(cq: *mut ib_cq) -> c_int {
    // SAFETY: The core passes a live queue.
    let (data, handle) = unsafe { CqObject::<D>::get(cq) };
    data.silence();
    while handle.1.xchg(BUSY, Acquire) == BUSY {
        kernel::processor::cpu_relax();
    }
    0
}

unsafe extern "C" fn req_notify_cq<D: Driver>(
    cq: *mut ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    let solicited_only = flags & bindings::IB_CQ_SOLICITED_MASK == bindings::IB_CQ_SOLICITED;
    // SAFETY: The core passes a live queue.
    let pending = unsafe { CqObject::<D>::get(cq) }.0.arm(solicited_only);
    (pending && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}
