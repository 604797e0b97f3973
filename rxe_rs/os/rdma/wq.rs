// SPDX-License-Identifier: GPL-2.0

//! Receive work queues, and the indirection tables that list them. Only processes have these.

use core::marker::PhantomData;

use kernel::prelude::*;

use super::cq::CqObject;
use super::device::driver;
use super::domain::PdObject;
use super::object::{errno, pointer, Object};
use super::{Driver, Udata};
use crate::os::bindings::{self, ib_rwq_ind_table, ib_udata, ib_wq};
use crate::os::refusal::ensure;
use crate::os::sync::loan::{Loan, Owner};

/// What a work queue is created from.
pub(crate) struct WqInit<'a, D: Driver> {
    pub(crate) kind: bindings::ib_wq_type,
    pub(crate) flags: u32,
    /// The least size, which becomes the actual one.
    pub(crate) max_wr: &'a mut u32,
    pub(crate) max_sge: u32,
    pub(crate) pd: &'a D::Pd,
    pub(crate) cq: &'a D::Cq,
    pub(crate) handle: Loan<WqHandle>,
}

/// A receive work queue.
pub(crate) trait WqOps<D: Driver>: Sized + Send + Sync {
    fn create(device: &D, init: WqInit<'_, D>, udata: Udata<'_>) -> Result<Self>;

    fn number(&self) -> u32;

    /// Only the fields that `mask` names mean anything.
    fn modify(&self, changes: &bindings::ib_wq_attr, mask: u32) -> Result;
}

/// An indirection table. The core keeps its queues as long as the table.
pub(crate) trait IndirectionTableOps<D: Driver>: Sized + Send + Sync {
    /// The number of `queues` is a power of two.
    fn create<'a>(device: &D, queues: impl ExactSizeIterator<Item = &'a D::Wq>) -> Result<Self>;
}

/// The way to a work queue's event handler, which runs without sleeping.
///
/// # Invariants
///
/// The pointer is valid as long as this exists.
pub(crate) struct WqHandle(*mut ib_wq);

// SAFETY: The handler may be called on any CPU.
unsafe impl Send for WqHandle {}
// SAFETY: As above.
unsafe impl Sync for WqHandle {}

impl WqHandle {
    /// Does nothing until the core has finished creating the queue.
    pub(crate) fn failed(&self) {
        // SAFETY: By the invariant. The handler needs the user object, which is set only once.
        unsafe {
            let mut event = bindings::ib_event {
                device: (*self.0).device,
                event: bindings::IB_EVENT_WQ_FATAL,
                ..Default::default()
            };
            event.element.wq = self.0;
            if let Some(handler) = (*self.0)
                .event_handler
                .filter(|_| !(*self.0).uobject.is_null())
            {
                handler(&mut event, (*self.0).wq_context);
            }
        }
    }
}

/// The data is dropped first; the handle then waits for any loan that has outlived it.
type WqObject<D> = Object<ib_wq, (<D as Driver>::Wq, Owner<WqHandle>)>;
pub(super) type TableObject<D> = Object<ib_rwq_ind_table, <D as Driver>::IndirectionTable>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.create_wq = Some(Adapter::<D>::create_wq);
    ops.modify_wq = Some(Adapter::<D>::modify_wq);
    ops.destroy_wq = Some(Adapter::<D>::destroy_wq);
    ops.size_ib_rwq_ind_table = TableObject::<D>::SIZE;
    ops.create_rwq_ind_table = Some(Adapter::<D>::create_table);
    ops.destroy_rwq_ind_table = Some(Adapter::<D>::destroy_table);
}

struct Adapter<D>(PhantomData<D>);

#[allow(clippy::missing_safety_doc)]
impl<D: Driver> Adapter<D> {
    unsafe extern "C" fn create_wq(
        pd: *mut bindings::ib_pd,
        attr: *mut bindings::ib_wq_init_attr,
        udata: *mut ib_udata,
    ) -> *mut ib_wq {
        // SAFETY: The core passes a live domain, attributes with a live CQ, and a command's `udata`.
        // It keeps both objects as long as the queue.
        let create = |wq: *mut ib_wq| unsafe {
            // Only a raw packet QP can use it, and the core leaks one that is given an unknown state.
            let permitted = bindings::rdma_dev_has_raw_cap((*pd).device);
            ensure(permitted, EPERM, "a work queue needs CAP_NET_RAW")?;
            let attr = &mut *attr;
            (*wq).event_handler = attr.event_handler;
            // INVARIANT: The handle is destroyed before the queue is freed.
            let handle = Owner::from_value(WqHandle(wq))?;
            let init = WqInit {
                kind: attr.wq_type,
                flags: attr.create_flags,
                max_wr: &mut attr.max_wr,
                max_sge: attr.max_sge,
                pd: PdObject::<D>::get(pd),
                cq: &CqObject::<D>::get(attr.cq).0,
                handle: handle.lend(),
            };
            let udata = Udata::from_raw(udata).ok_or(EINVAL)?;
            let data = D::Wq::create(driver((*pd).device), init, udata)?;
            (*wq).wq_num = data.number();
            Ok((data, handle))
        };
        pointer(
            "create_wq",
            WqObject::<D>::leak_with(Default::default(), create),
        )
    }

    unsafe extern "C" fn modify_wq(
        wq: *mut ib_wq,
        attr: *mut bindings::ib_wq_attr,
        mask: u32,
        _: *mut ib_udata,
    ) -> c_int {
        // SAFETY: The core passes a live queue, and initialised attributes.
        errno("modify_wq", unsafe {
            WqObject::<D>::get(wq).0.modify(&*attr, mask)
        })
    }

    unsafe extern "C" fn destroy_wq(wq: *mut ib_wq, _: *mut ib_udata) -> c_int {
        // SAFETY: `create_wq` leaked it, and the core does not use it again.
        unsafe { WqObject::<D>::free(wq) };
        0
    }

    unsafe extern "C" fn create_table(
        table: *mut ib_rwq_ind_table,
        attr: *mut bindings::ib_rwq_ind_table_init_attr,
        _: *mut ib_udata,
    ) -> c_int {
        // SAFETY: The core passes a new object of our size, and that many live queues.
        unsafe {
            TableObject::<D>::create("create_rwq_ind_table", table, || {
                let len = 1usize.wrapping_shl((*attr).log_ind_tbl_size);
                let queues = core::slice::from_raw_parts((*attr).ind_tbl, len).iter();
                D::IndirectionTable::create(
                    driver((*table).device),
                    queues.map(|&wq| &WqObject::<D>::get(wq).0),
                )
            })
        }
    }

    unsafe extern "C" fn destroy_table(table: *mut ib_rwq_ind_table) -> c_int {
        // SAFETY: This is the last operation on the table.
        unsafe { TableObject::<D>::destroy(table) };
        0
    }
}
