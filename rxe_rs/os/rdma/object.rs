// SPDX-License-Identifier: GPL-2.0

//! What all verb objects share: the driver's data behind the core's struct, the callbacks that
//! destroy it, and the handle through which the driver raises the object's events.

use core::mem::{align_of, size_of, MaybeUninit};

use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Release};
use kernel::time::{delay::fsleep, Delta};

use crate::os::refusal::refused;
use crate::os::sync::loan::{Loan, Owner};

/// A struct `C` of the core, such as `ib_cq`, followed by the driver's `T`.
///
/// For most kinds the core allocates `SIZE` zeroed bytes, and [`Self::create`] fills in the data.
/// The others are allocated by [`Self::leak`].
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

    /// The `destroy` operation of an object that the core allocates.
    pub(super) unsafe extern "C" fn destroy_op(core: *mut C) -> c_int {
        // SAFETY: This is the last operation on an object that was created.
        unsafe { Self::destroy(core) };
        0
    }

    /// Like [`Self::destroy_op`], for an operation that has a second argument.
    pub(super) unsafe extern "C" fn destroy_op_with<A>(core: *mut C, _: A) -> c_int {
        // SAFETY: The requirements are the same.
        unsafe { Self::destroy_op(core) }
    }
}

/// Lets the driver call the handlers of the core's `C`, which do not sleep.
///
/// Consumers expect the calls one at a time, so one that would overlap another is left out.
///
/// # Invariants
///
/// `core` is valid as long as this exists.
pub(crate) struct Handle<C, X = ()> {
    pub(super) core: *mut C,
    pub(super) extra: X,
    phase: Atomic<u32>,
}

/// The phases of a [`Handle`]. Only an `IDLE` one calls a handler, and is `BUSY` meanwhile.
const NEW: u32 = 0;
const IDLE: u32 = 1;
const BUSY: u32 = 2;
const SILENCED: u32 = 3;

impl<C, X> Handle<C, X> {
    /// Lets calls through, once a later verb shows that the core has set the object up. Before
    /// that, a handler may lack its context, and a failed creation would leave an event queued.
    pub(super) fn enable(&self) {
        let _ = self.phase.cmpxchg(NEW, IDLE, Release);
    }

    /// Runs `call` if the object is set up, is not being destroyed, and has no handler running.
    pub(super) fn if_idle(&self, call: impl FnOnce()) {
        if self.phase.cmpxchg(IDLE, BUSY, Full).is_ok() {
            call();
            self.phase.store(IDLE, Release);
        }
    }

    /// Waits for a handler that is running. Later ones see what the caller has stored. Sleeps.
    pub(super) fn flush(&self) {
        while self.phase.fetch_add(0, Full) == BUSY {
            fsleep(Delta::from_micros(10));
        }
    }

    /// Waits for a handler that is running, and leaves out all calls during `change`. Sleeps.
    pub(super) fn pause(&self, change: impl FnOnce()) {
        let before = self.seize();
        change();
        self.phase.store(before, Release);
    }

    /// Waits for a handler that is running, and lets no call through afterwards. Sleeps.
    pub(super) fn silence(&self) {
        self.seize();
        self.phase.store(SILENCED, Release);
    }

    /// Makes the handle `BUSY`, and returns its phase before.
    fn seize(&self) -> u32 {
        loop {
            match self.phase.xchg(BUSY, Acquire) {
                BUSY => fsleep(Delta::from_micros(10)),
                before => return before,
            }
        }
    }
}

// SAFETY: The handlers may be called on any CPU.
unsafe impl<C, X: Send> Send for Handle<C, X> {}
// SAFETY: As above.
unsafe impl<C, X: Sync> Sync for Handle<C, X> {}

/// The data of an object that has handlers.
///
/// A handler may call verbs on its object, so the handle is silenced before `T` is dropped. The
/// owner then waits for any loan of the handle that has outlived `T`.
pub(super) struct WithHandle<C, T, X = ()>(pub(super) T, pub(super) Owner<Handle<C, X>>);

impl<C, T, X> Drop for WithHandle<C, T, X> {
    fn drop(&mut self) {
        self.1.silence();
    }
}

/// Lends `create` a handle of `core`.
///
/// # Safety
///
/// `core` must be valid until the result is dropped.
pub(super) unsafe fn with_handle<C, T, X>(
    core: *mut C,
    extra: X,
    create: impl FnOnce(Loan<Handle<C, X>>) -> Result<T>,
) -> Result<WithHandle<C, T, X>> {
    let phase = Atomic::new(NEW);
    // INVARIANT: By the requirement above.
    let handle = Owner::from_value(Handle { core, extra, phase })?;
    Ok(WithHandle(create(handle.lend())?, handle))
}

/// Calls the event handler of a [`Handle`]. `$member` is the object's name in `struct ib_event`.
///
/// A `$condition` is tested once no [`Handle::flush`] can miss the call.
macro_rules! raise {
    ($handle:ident, $member:ident, $context:ident, $event:expr $(, if $condition:expr)?) => {{
        let mut event = bindings::ib_event {
            event: $event,
            ..Default::default()
        };
        event.element.$member = $handle.core;
        // SAFETY: By the invariant of `Handle`. An idle one's object is set up.
        $handle.if_idle(|| unsafe {
            event.device = (*$handle.core).device;
            if let Some(handler) = (*$handle.core).event_handler$(.filter(|_| $condition))? {
                handler(&mut event, (*$handle.core).$context);
            }
        });
    }};
}
pub(super) use raise;

/// Turns the result of `verb` into an errno for the core, and logs a failure.
#[inline]
pub(super) fn errno(verb: &str, result: Result) -> c_int {
    result.map_or_else(|error| refused(verb, error).to_errno(), |()| 0)
}

/// Like [`errno`], for a verb that returns an object.
pub(super) fn pointer<C>(verb: &str, result: Result<*mut C>) -> *mut C {
    result.unwrap_or_else(|error| refused(verb, error).to_ptr())
}
