// SPDX-License-Identifier: GPL-2.0

//! Device memory: `struct ib_dm`, for `ibv_alloc_dm`.

use kernel::prelude::*;

use super::device::driver;
use super::object::{pointer, Object};
use super::{Driver, Mapping, Udata};
use crate::os::bindings::{self, ib_dm, rdma_rs_dm, uverbs_attr_bundle};

/// A piece of device memory. The core keeps it until its last region has gone.
pub(crate) trait DmOps<D>: Sized + Send + Sync {
    fn allocate(device: &D, len: u64, log2_alignment: u32, udata: Udata<'_>) -> Result<Self>;

    /// The mmap entry through which the allocating context reaches the memory.
    fn mapping(&self) -> &Mapping;
}

/// Like regions, these are allocated by the driver.
pub(super) type DmObject<D> = Object<rdma_rs_dm, <D as Driver>::Dm>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.alloc_dm = Some(alloc_dm::<D>);
    ops.dealloc_dm = Some(dealloc_dm::<D>);
}

unsafe extern "C" fn alloc_dm<D: Driver>(
    device: *mut bindings::ib_device,
    _: *mut bindings::ib_ucontext,
    attr: *mut bindings::ib_dm_alloc_attr,
    attrs: *mut uverbs_attr_bundle,
) -> *mut ib_dm {
    // SAFETY: The core passes a live device, valid attributes, and a command of a context.
    let (device, attr, udata) = unsafe {
        let udata = Udata::from_attrs(attrs);
        (driver::<D>(device), &*attr, udata)
    };
    let allocate = || {
        let data = D::Dm::allocate(device, attr.length, attr.alignment, udata.ok_or(EINVAL)?)?;
        let core = rdma_rs_dm {
            mmap_offset: data.mapping().location().0,
            ..Default::default()
        };
        DmObject::<D>::leak(core, data)
    };
    pointer("alloc_dm", allocate()).cast()
}

unsafe extern "C" fn dealloc_dm<D: Driver>(dm: *mut ib_dm, _: *mut uverbs_attr_bundle) -> c_int {
    // SAFETY: `alloc_dm` leaked it, and the core does not use it again.
    unsafe { DmObject::<D>::free(dm.cast()) };
    0
}
