// SPDX-License-Identifier: GPL-2.0

//! Memory that belongs to C.

use core::cell::UnsafeCell;
use core::convert::Infallible;
use core::marker::PhantomPinned;
use core::mem::MaybeUninit;

use pin_init::PinInit;

#[repr(transparent)]
pub struct Opaque<T>(UnsafeCell<MaybeUninit<T>>, PhantomPinned);

impl<T> Opaque<T> {
    pub fn zeroed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()), PhantomPinned)
    }

    pub fn ffi_init(init: impl FnOnce(*mut T)) -> impl PinInit<Self> {
        let init = |slot: *mut Self| {
            init(slot.cast());
            Ok::<_, Infallible>(())
        };
        // SAFETY: Any bytes make an `Opaque`.
        unsafe { pin_init::pin_init_from_closure(init) }
    }

    pub fn get(&self) -> *mut T {
        self.0.get().cast()
    }

    pub fn cast_from(value: *const T) -> *const Self {
        value.cast()
    }
}
