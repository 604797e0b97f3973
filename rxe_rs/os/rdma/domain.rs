// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains: `struct ib_pd` and `struct ib_xrcd`.

use kernel::prelude::*;
use kernel::sync::atomic::Atomic;

use super::device::driver;
use super::object::Object;
use super::Driver;
use crate::os::bindings::{self, ib_pd, ib_udata, ib_xrcd};

/// A domain, which the core keeps until the last object in it has gone.
pub(crate) trait DomainOps<D>: Sized + Send + Sync {
    fn create(device: &D, for_process: bool) -> Result<Self>;
}

/// The driver's PD, and how many memory windows it has.
pub(super) struct Pd<T> {
    data: T,
    pub(super) windows: Atomic<u32>,
}

impl<T> core::ops::Deref for Pd<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

pub(super) type PdObject<D> = Object<ib_pd, Pd<<D as Driver>::Pd>>;
pub(super) type XrcdObject<D> = Object<ib_xrcd, <D as Driver>::Xrcd>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_pd = PdObject::<D>::SIZE;
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(PdObject::<D>::destroy_op_with);
    ops.size_ib_xrcd = XrcdObject::<D>::SIZE;
    ops.alloc_xrcd = Some(alloc_xrcd::<D>);
    ops.dealloc_xrcd = Some(XrcdObject::<D>::destroy_op_with);
}

unsafe extern "C" fn alloc_pd<D: Driver>(pd: *mut ib_pd, udata: *mut ib_udata) -> c_int {
    // SAFETY: The core passes a new object of our size, with its device set.
    unsafe {
        PdObject::<D>::create("alloc_pd", pd, || {
            Ok(Pd {
                data: D::Pd::create(driver((*pd).device), !udata.is_null())?,
                windows: Atomic::new(0),
            })
        })
    }
}

unsafe extern "C" fn alloc_xrcd<D: Driver>(xrcd: *mut ib_xrcd, udata: *mut ib_udata) -> c_int {
    // SAFETY: The core passes a new object of our size, with its device set.
    unsafe {
        XrcdObject::<D>::create("alloc_xrcd", xrcd, || {
            D::Xrcd::create(driver((*xrcd).device), !udata.is_null())
        })
    }
}
