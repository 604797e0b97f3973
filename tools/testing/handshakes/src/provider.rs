// SPDX-License-Identifier: GPL-2.0

//! The provider's own end of a ring, on the words that `os::span` shares with it.

#[path = "../../../provider/src/ffi/sys/ring.rs"]
mod ring;

use kernel::sync::Arc;
pub(crate) use ring::{Entry, Ring};

use crate::os::shared::SharedMemory;

pub(crate) fn map<T: Entry>(memory: Arc<SharedMemory>) -> Ring<T> {
    let memory = Some(allocation::Allocation(memory));
    // SAFETY: The module's side has made a ring in that memory.
    unsafe { Ring::open(memory, -1, &Default::default(), false) }.unwrap()
}

#[allow(non_camel_case_types)]
mod c {
    pub(crate) use kernel::bindings::{rxe_sge as ibv_sge, *};

    #[derive(Clone, Copy)]
    pub(crate) struct rxedv_ring {
        pub(super) slots: *mut std::ffi::c_void,
        pub(super) producer: *mut u32,
        pub(super) consumer: *mut u32,
        pub(super) slot_count: u32,
        pub(super) slot_size: u32,
    }
}

mod error {
    pub(crate) type Result<T = ()> = std::result::Result<T, ()>;
    pub(crate) const EINVAL: () = ();

    pub(crate) fn require(condition: bool, _: ()) -> Result {
        condition.then_some(()).ok_or(())
    }
}

mod atomic {
    pub(super) use loom::sync::atomic::{fence, Ordering};

    #[repr(transparent)]
    pub(crate) struct AtomicU32(loom::sync::atomic::AtomicU32);

    impl AtomicU32 {
        pub(super) unsafe fn from_ptr<'a>(word: *mut u32) -> &'a Self {
            let word = crate::os::span::shared_word(word.cast()).unwrap();
            // SAFETY: The layouts are the same.
            unsafe { &*std::ptr::from_ref(word).cast() }
        }
    }

    impl std::ops::Deref for AtomicU32 {
        type Target = loom::sync::atomic::AtomicU32;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }
}

mod allocation {
    use std::ptr::NonNull;

    pub(crate) struct Allocation(pub(super) super::Arc<super::SharedMemory>);

    impl Allocation {
        pub(super) fn new(_: i32, _: &super::c::mminfo) -> super::error::Result<Self> {
            Err(())
        }

        pub(super) fn bytes(&self) -> NonNull<[u8]> {
            let span = self.0.span();
            NonNull::slice_from_raw_parts(NonNull::new(span.as_ptr()).unwrap(), span.len())
        }
    }
}

mod mapping {
    pub(super) use super::allocation::Allocation as Mapping;
}
