// SPDX-License-Identifier: GPL-2.0

//! User contexts (`struct ib_ucontext`), the driver's data in their commands, and their mmap entries.

use core::marker::PhantomData;
use core::mem::size_of;
use core::ptr::NonNull;

use kernel::error::{from_err_ptr, to_result};
use kernel::mm::virt::VmaNew;
use kernel::page::{PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::{UserPtr, UserSlice};
use zerocopy::Immutable;

use super::device::{driver, DeviceObject};
use super::object::{errno, Object};
use super::{Driver, Umem, UserRange};
use crate::os::bindings::{self, ib_ucontext, rdma_user_mmap_entry};
use crate::os::refusal::{ensure, refuse};
use crate::os::shared::SharedMemory;
use crate::os::sync::loan::{Loan, Owner};

/// Holds the extensions that [`Driver::open`] returned. Each [`Mapping`] has a loan of them, which
/// keeps the context from being freed.
type ContextObject = Object<ib_ucontext, Owner<u64>>;

/// A `struct ib_udata`: the driver's part of a command from user space, and of the response.
///
/// # Invariants
///
/// `udata` is valid during `'a`, and belongs to a command of the current process.
pub(crate) struct Udata<'a> {
    udata: NonNull<bindings::ib_udata>,
    /// False while the context itself is being made.
    has_context: bool,
    command: PhantomData<&'a mut bindings::ib_udata>,
}

impl Udata<'_> {
    /// # Safety
    ///
    /// `udata` must be null, or satisfy the invariant and be for a context that exists.
    pub(super) unsafe fn from_raw(udata: *mut bindings::ib_udata) -> Option<Self> {
        Some(Self {
            udata: NonNull::new(udata)?,
            has_context: true,
            command: PhantomData,
        })
    }

    /// # Safety
    ///
    /// `attrs` must be null, or be those of a command for a context that exists.
    pub(super) unsafe fn from_attrs(attrs: *mut bindings::uverbs_attr_bundle) -> Option<Self> {
        // SAFETY: By the requirement above.
        unsafe { Self::from_raw(bindings::rdma_rs_attrs_udata(NonNull::new(attrs)?.as_ptr())) }
    }

    fn raw(&self) -> &bindings::ib_udata {
        // SAFETY: By the invariant.
        unsafe { self.udata.as_ref() }
    }

    /// Reads the request. A shorter one is padded with zeros; a longer one must end in zeros.
    pub(crate) fn request<T: FromBytes + IntoBytes>(&self) -> Result<T> {
        let mut request = T::new_zeroed();
        // SAFETY: By the invariant. `request` has that size, and any bytes make a `T`.
        let result = unsafe {
            bindings::rdma_rs_copy_struct_from_user(
                (&raw mut request).cast(),
                size_of::<T>(),
                self.raw().inbuf,
                self.raw().inlen,
            )
        };
        let reason = "the command has fields that the driver does not know";
        ensure(result != E2BIG.to_errno(), EOPNOTSUPP, reason)?;
        to_result(result)?;
        Ok(request)
    }

    /// Whether the response has room for a `T`.
    pub(crate) fn expects<T>(&self) -> bool {
        self.raw().outlen >= size_of::<T>()
    }

    /// Writes as much of the response as fits, and zeros in any room after it.
    pub(crate) fn respond<T: IntoBytes + Immutable>(&mut self, response: T) -> Result {
        let bytes = response.as_bytes();
        let mut writer =
            UserSlice::new(UserPtr::from_ptr(self.raw().outbuf), self.raw().outlen).writer();
        writer.write_slice(bytes.get(..writer.len()).unwrap_or(bytes))?;
        while !writer.is_empty() {
            let zeros = [0; 64];
            writer.write_slice(zeros.get(..writer.len()).unwrap_or(&zeros))?;
        }
        Ok(())
    }

    /// The command's context, which is not deallocated while the command lasts.
    fn context(&self) -> Result<*mut ib_ucontext> {
        // SAFETY: By the invariant.
        let context = unsafe { bindings::rdma_rs_udata_context(self.udata.as_ptr()) };
        let usable = |context: &*mut ib_ucontext| self.has_context && !context.is_null();
        from_err_ptr(context).ok().filter(usable).ok_or(EINVAL)
    }

    /// What [`Driver::open`] returned for the command's context.
    pub(crate) fn extensions(&self) -> u64 {
        self.context().map_or(0, |context| {
            // SAFETY: The context has been made, and outlasts the command.
            **unsafe { ContextObject::get(context) }
        })
    }

    /// Pins whole pages of the command's process.
    pub(crate) fn adopt(&self, start: u64, len: u64) -> Result<Arc<SharedMemory>> {
        if (start | len) as usize % PAGE_SIZE != 0 {
            let reason = "the memory for a ring is not in whole pages";
            return Err(refuse(EINVAL, reason));
        }
        let access = bindings::IB_ACCESS_LOCAL_WRITE as c_int;
        // SAFETY: The context, and so its device, outlasts the command.
        let range = unsafe { UserRange::new((*self.context()?).device, (start, len, 0), access) };
        SharedMemory::adopt(Umem::pin(range)?)
    }

    /// Lets this command's process map `memory`, until the result is dropped.
    pub(crate) fn export(&self, memory: Arc<SharedMemory>) -> Result<Mapping> {
        if memory.is_adopted() {
            return Err(EINVAL);
        }
        let context = self.context()?;
        // SAFETY: The context has been made, and outlasts the command.
        let loan = unsafe { ContextObject::get(context) }.lend();
        let len = memory.span().len();
        let export = KBox::new(
            Export {
                entry: Default::default(),
                memory,
            },
            GFP_KERNEL_ACCOUNT,
        )?;
        let export = NonNull::from(KBox::leak(export));
        // SAFETY: Both are valid. On success the core owns the box until it calls `mmap_free`.
        unsafe {
            to_result(bindings::rdma_user_mmap_entry_insert(
                context,
                export.as_ptr().cast(),
                len,
            ))
            .inspect_err(|_| drop(KBox::from_raw(export.as_ptr())))?;
        }
        // INVARIANT: Inserted above.
        Ok(Mapping {
            entry: export.cast(),
            _context: loan,
        })
    }
}

#[repr(C)]
struct Export {
    entry: rdma_user_mmap_entry,
    memory: Arc<SharedMemory>,
}

/// A `struct rdma_user_mmap_entry`: an offset at which a process may map memory. Dropping it sleeps.
/// Mappings that exist by then keep their pages.
///
/// # Invariants
///
/// `entry` is inserted in the context that `_context` keeps alive.
pub(crate) struct Mapping {
    entry: NonNull<rdma_user_mmap_entry>,
    _context: Loan<u64>,
}

// SAFETY: The core locks the entry's context itself.
unsafe impl Send for Mapping {}
// SAFETY: A shared reference reads only constant fields.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The offset and the length to pass to `mmap`.
    pub(crate) fn location(&self) -> (u64, usize) {
        let entry = self.entry.as_ptr();
        // SAFETY: By the invariant.
        unsafe {
            (
                ((*entry).start_pgoff as u64) << PAGE_SHIFT,
                (*entry).npages << PAGE_SHIFT,
            )
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_user_mmap_entry_remove(self.entry.as_ptr()) };
    }
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ucontext = ContextObject::SIZE;
    ops.alloc_ucontext = Some(alloc_ucontext::<D>);
    ops.query_ucontext = Some(query_ucontext::<D>);
    ops.dealloc_ucontext = Some(dealloc_ucontext);
    ops.disassociate_ucontext = Some(disassociate_ucontext);
    ops.mmap = Some(mmap);
    ops.mmap_free = Some(mmap_free);
}

unsafe extern "C" fn alloc_ucontext<D: Driver>(
    context: *mut ib_ucontext,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new context of our size, and its command's `udata`.
    unsafe {
        ContextObject::create("alloc_ucontext", context, || {
            let mut udata = Udata {
                has_context: false,
                ..Udata::from_raw(udata).ok_or(EINVAL)?
            };
            Owner::from_value(driver::<D>((*context).device).open(&mut udata)?)
        })
    }
}

/// `ibv_import_device` needs this operation.
unsafe extern "C" fn query_ucontext<D: Driver>(
    context: *mut ib_ucontext,
    attrs: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    use bindings::{RXE_RS_ATTR_QUERY_CONTEXT_FEATURES, RXE_RS_ATTR_QUERY_CONTEXT_MAX_FRAME};

    let reply = |id: u32, value: &[u8]| {
        // SAFETY: The core passes the attributes of this command.
        let result = to_result(unsafe {
            bindings::uverbs_copy_to(attrs, id as usize, value.as_ptr().cast(), value.len())
        });
        // The caller need not ask for it.
        result.or_else(|error| (error == ENOENT).then_some(()).ok_or(error))
    };
    // SAFETY: The core passes a live context.
    let features = unsafe { **ContextObject::get(context) };
    // SAFETY: Its device outlives it.
    let device = unsafe { DeviceObject::<D>::get((*context).device) };
    let max_frame = device.netdev.max_frame();
    let result = reply(RXE_RS_ATTR_QUERY_CONTEXT_FEATURES, features.as_bytes())
        .and_then(|()| reply(RXE_RS_ATTR_QUERY_CONTEXT_MAX_FRAME, max_frame.as_bytes()));
    errno("query_ucontext", result)
}

unsafe extern "C" fn dealloc_ucontext(context: *mut ib_ucontext) {
    // SAFETY: This is the last operation on the context.
    unsafe { ContextObject::destroy(context) };
}

/// With this operation the core can remove a device that processes have open. It has nothing to
/// do: their rings are plain pages, which they may keep.
extern "C" fn disassociate_ucontext(_: *mut ib_ucontext) {}

unsafe extern "C" fn mmap(context: *mut ib_ucontext, vma: *mut bindings::vm_area_struct) -> c_int {
    // SAFETY: The core passes a new mapping. An entry is found only if it is exactly as long,
    // and each entry of the context is an `Export`.
    errno("mmap", unsafe {
        let entry = bindings::rdma_rs_rdma_user_mmap_entry_get(context, vma);
        if entry.is_null() {
            let reason = "nothing is offered for mapping at that offset and length";
            return refuse(EINVAL, reason).to_errno();
        }
        let memory = &(*entry.cast::<Export>()).memory;
        let result = memory.insert_into(VmaNew::from_raw(vma.cast()));
        bindings::rdma_user_mmap_entry_put(entry);
        result
    })
}

unsafe extern "C" fn mmap_free(entry: *mut rdma_user_mmap_entry) {
    // SAFETY: `export` leaked this box, and the core is done with it.
    drop(unsafe { KBox::from_raw(entry.cast::<Export>()) });
}
