// SPDX-License-Identifier: GPL-2.0

//! Driver data behind the structs that the RDMA core allocates.

use core::mem::{align_of, size_of, MaybeUninit};

use kernel::prelude::*;

use crate::os::refusal::refused;

/// The core allocates `SIZE` zeroed bytes for a `C`, and leaves what follows it to the driver.
#[repr(C)]
pub(super) struct Object<C, T> {
    core: C,
    data: MaybeUninit<T>,
}

impl<C, T> Object<C, T> {
    pub(super) const SIZE: usize = {
        assert!(
            align_of::<Self>() <= kernel::bindings::ARCH_KMALLOC_MINALIGN
                || align_of::<Self>() == align_of::<C>()
        );
        size_of::<Self>()
    };

    /// # Safety
    ///
    /// `core` must be the start of an allocation of `SIZE` bytes.
    unsafe fn data(core: *const C) -> *mut T {
        // SAFETY: The field is within the allocation.
        unsafe { (&raw mut (*core.cast::<Self>().cast_mut()).data).cast() }
    }

    /// Stores what `create` makes.
    ///
    /// # Safety
    ///
    /// `core` must be the start of an allocation of `SIZE` bytes whose data nobody uses yet.
    pub(super) unsafe fn init(core: *mut C, create: impl FnOnce() -> Result<T>) -> Result {
        // SAFETY: By the requirements above.
        create().map(|data| unsafe { Self::data(core).write(data) })
    }

    /// Like [`Self::init`], and returns the errno of `verb` for the core.
    ///
    /// # Safety
    ///
    /// As for [`Self::init`].
    pub(super) unsafe fn create(
        verb: &str,
        core: *mut C,
        create: impl FnOnce() -> Result<T>,
    ) -> c_int {
        // SAFETY: By the requirements above.
        errno(verb, unsafe { Self::init(core, create) })
    }

    /// Allocates an object of a kind that the core leaves to the driver.
    pub(super) fn leak(core: C, data: T) -> Result<*mut C> {
        Self::leak_with(core, |_| Ok(data))
    }

    /// Like [`Self::leak`], for data that `create` makes once the object has its address.
    pub(super) fn leak_with(core: C, create: impl FnOnce(*mut C) -> Result<T>) -> Result<*mut C> {
        let place = KBox::<Self>::new_uninit(GFP_KERNEL_ACCOUNT)?;
        let data = MaybeUninit::uninit();
        let this = KBox::into_raw(KBox::write(place, Self { core, data }));
        // SAFETY: The box was leaked above. Dropping it does not touch the data.
        unsafe {
            Self::init(this.cast(), || create(this.cast()))
                .inspect_err(|_| drop(KBox::from_raw(this)))?
        };
        Ok(this.cast())
    }

    /// # Safety
    ///
    /// `core` must come from [`Self::leak`], and must not be used during or after this.
    pub(super) unsafe fn free(core: *mut C) {
        // SAFETY: By the requirements above.
        unsafe {
            Self::destroy(core);
            drop(KBox::from_raw(core.cast::<Self>()));
        }
    }

    /// # Safety
    ///
    /// As for [`Self::get`], and nothing else may use the data during `'a`.
    pub(super) unsafe fn get_mut<'a>(core: *mut C) -> &'a mut T {
        // SAFETY: By the requirements above.
        unsafe { &mut *Self::data(core) }
    }

    /// # Safety
    ///
    /// `init` or `leak` must have succeeded on `core`, and `destroy` must not be called during `'a`.
    pub(super) unsafe fn get<'a>(core: *const C) -> &'a T {
        // SAFETY: By the requirements above.
        unsafe { &*Self::data(core) }
    }

    /// Like [`Self::get`], for a pointer that may be null.
    ///
    /// # Safety
    ///
    /// As for [`Self::get`], unless `core` is null.
    pub(super) unsafe fn get_optional<'a>(core: *const C) -> Option<&'a T> {
        // SAFETY: By the requirements above.
        (!core.is_null()).then(|| unsafe { Self::get(core) })
    }

    /// # Safety
    ///
    /// `init` must have succeeded on `core`, and the data must not be used during or after this.
    pub(super) unsafe fn destroy(core: *mut C) {
        // SAFETY: By the requirements above.
        unsafe { Self::data(core).drop_in_place() };
    }

    /// The `destroy` operation of most objects.
    ///
    /// # Safety
    ///
    /// As for [`Self::destroy`].
    pub(super) unsafe extern "C" fn destroy_op<A>(core: *mut C, _: A) -> c_int {
        // SAFETY: By the requirements above.
        unsafe { Self::destroy(core) };
        0
    }
}

/// How `verb` ends, for the core.
#[inline]
pub(super) fn errno(verb: &str, result: Result) -> c_int {
    result.map_or_else(|error| refused(verb, error).to_errno(), |()| 0)
}

/// Like [`errno`], for a verb that returns an object.
pub(super) fn pointer<C>(verb: &str, result: Result<*mut C>) -> *mut C {
    result.unwrap_or_else(|error| refused(verb, error).to_ptr())
}
