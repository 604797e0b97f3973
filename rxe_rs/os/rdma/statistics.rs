// SPDX-License-Identifier: GPL-2.0

//! What `rdma statistic` shows: the port's counters, and sets of them that queue pairs are bound to.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full};

use super::device::{driver, DeviceObject};
use super::object::{errno, Object};
use super::qp;
use super::{Driver, PORT};
use crate::os::bindings::{self, ib_device, ib_qp, rdma_counter, rdma_hw_stats};

/// A `struct rdma_counter`, with one value for each of `D::COUNTERS`. The core adds them to the
/// port's, so what a bound QP counts here must not be in [`Driver::counter`] too.
pub(crate) trait CounterSetOps<D: Driver>: Sized + Send + Sync {
    fn create(device: &D) -> Result<Self>;

    /// Unique among the device's sets.
    fn number(&self) -> u32;

    /// Has `qp` count in `set` from now on, or with `None` in the port's counters again.
    fn bind(set: Option<&Self>, qp: &D::Qp);

    fn counter(&self, index: usize) -> u64;
}

/// The first binding creates the set: if that fails, the core frees it without `counter_dealloc`.
type SetObject<D> = Object<rdma_counter, Option<<D as Driver>::CounterSet>>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.alloc_hw_port_stats = Some(alloc_hw_port_stats::<D>);
    ops.get_hw_stats = Some(get_hw_stats::<D>);
    ops.size_rdma_counter = SetObject::<D>::SIZE;
    ops.counter_init = Some(counter_init::<D>);
    ops.counter_alloc_stats = Some(counter_alloc_stats::<D>);
    ops.counter_update_stats = Some(counter_update_stats::<D>);
    ops.counter_bind_qp = Some(counter_bind_qp::<D>);
    ops.counter_unbind_qp = Some(counter_unbind_qp::<D>);
    ops.counter_dealloc = Some(SetObject::<D>::destroy_op);
}

/// # Safety
///
/// `stats` must come from `alloc_hw_port_stats`, and nobody else may be writing its values.
unsafe fn fill<D: Driver>(stats: *mut rdma_hw_stats, value: impl Fn(usize) -> u64) {
    // SAFETY: By the requirements above, there is room for that many values.
    unsafe {
        let values = (&raw mut (*stats).value).cast::<u64>();
        (0..D::COUNTERS.len()).for_each(|index| values.add(index).write(value(index)));
    }
}

/// The address of the set that `qp` is bound to. No lock of the core covers it.
///
/// # Safety
///
/// `qp` must be live during `'a`.
unsafe fn binding<'a>(qp: *mut ib_qp) -> &'a Atomic<usize> {
    // SAFETY: A pointer is laid out as a `usize`. The core only loads this one.
    unsafe { Atomic::from_ptr((&raw mut (*qp).counter).cast()) }
}

unsafe extern "C" fn alloc_hw_port_stats<D: Driver>(
    device: *mut ib_device,
    _: u32,
) -> *mut rdma_hw_stats {
    // SAFETY: There are that many descriptions, and they outlive the device.
    unsafe {
        bindings::rdma_alloc_hw_stats_struct(
            DeviceObject::<D>::get(device).counters,
            D::COUNTERS.len() as c_int,
            0,
        )
    }
}

unsafe extern "C" fn get_hw_stats<D: Driver>(
    device: *mut ib_device,
    stats: *mut rdma_hw_stats,
    port: u32,
    _: c_int,
) -> c_int {
    if port != PORT {
        return EINVAL.to_errno();
    }
    // SAFETY: The core passes a live device, and values that it has locked or not yet shown.
    unsafe { fill::<D>(stats, |index| driver::<D>(device).counter(index)) };
    D::COUNTERS.len() as c_int
}

unsafe extern "C" fn counter_init<D: Driver>(set: *mut rdma_counter) {
    // SAFETY: The core passes a new object of our size.
    unsafe { SetObject::<D>::create("counter_init", set, || Ok(None)) };
}

unsafe extern "C" fn counter_alloc_stats<D: Driver>(set: *mut rdma_counter) -> *mut rdma_hw_stats {
    // SAFETY: The core has set the device and the port.
    unsafe { alloc_hw_port_stats::<D>((*set).device, (*set).port) }
}

unsafe extern "C" fn counter_update_stats<D: Driver>(set: *mut rdma_counter) -> c_int {
    // SAFETY: The core holds the set's lock, which covers its data and the writing of its values.
    unsafe {
        if let Some(data) = SetObject::<D>::get(set) {
            fill::<D>((*set).stats, |index| data.counter(index));
        }
    }
    0
}

unsafe extern "C" fn counter_bind_qp<D: Driver>(
    set: *mut rdma_counter,
    qp: *mut ib_qp,
    _: u32,
) -> c_int {
    // SAFETY: The core holds the set's lock, and passes a live queue pair that it tracks, and so
    // no shared XRC target. It leaves the set's number and the QP's pointer to the driver.
    let bind = || unsafe {
        let data = SetObject::<D>::get_mut(set);
        let is_new = data.is_none();
        if is_new {
            (*set).id = data
                .insert(D::CounterSet::create(driver((*set).device))?)
                .number();
        }
        // Two threads that modify one queue pair may both have found it unbound.
        if binding(qp).cmpxchg(0, set as usize, Full).is_err() {
            drop(data.take_if(|_| is_new));
            return Err(EINVAL);
        }
        D::CounterSet::bind(data.as_ref(), qp::get::<D>(qp).0);
        Ok(())
    };
    errno("counter_bind_qp", bind())
}

unsafe extern "C" fn counter_unbind_qp<D: Driver>(qp: *mut ib_qp, _: u32) -> c_int {
    // SAFETY: As in `counter_bind_qp`.
    let previous = unsafe {
        D::CounterSet::bind(None, qp::get::<D>(qp).0);
        binding(qp).xchg(0, Full)
    };
    // The core gives up a reference for each success.
    match previous {
        0 => EINVAL.to_errno(),
        _ => 0,
    }
}
