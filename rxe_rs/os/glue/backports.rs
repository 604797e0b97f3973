// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate of Linux 7.3 has and that of 7.2 lacks, under the same paths.
//!
//! On 7.2 the crate root puts these modules in place of the real ones, so the rest of the module is
//! written for 7.3 alone.

pub(crate) mod prelude {
    pub(crate) use stock_kernel::prelude::*;

    macro_rules! declare_errors {
        ($($name:ident),*) => {$(
            // SAFETY: `Error` has no constructor for constants. It is as large as an `i32`, and
            // the assertion stops the build unless it holds the negated errno.
            pub(crate) const $name: Error = unsafe {
                use {core::mem::transmute, stock_kernel::bindings};
                assert!(transmute::<Error, i32>(EINVAL) == -(bindings::EINVAL as i32));
                transmute::<i32, Error>(-(bindings::$name as i32))
            };
        )*};
    }
    declare_errors!(
        EAFNOSUPPORT,
        EMSGSIZE,
        ENETDOWN,
        ENETUNREACH,
        ENOBUFS,
        EOPNOTSUPP
    );
}

pub(crate) mod sync {
    pub(crate) use stock_kernel::sync::*;

    use crate::os::bindings;
    use lock::{spinlock::SpinLockBackend, Backend, Lock};

    pub(crate) mod barrier {
        use stock_kernel::sync::{atomic::Full, barrier};

        pub(crate) struct Read;
        pub(crate) struct Write;

        pub(crate) trait Barrier {
            const RUN: fn();
        }
        impl Barrier for Full {
            const RUN: fn() = barrier::smp_mb;
        }
        impl Barrier for Read {
            const RUN: fn() = barrier::smp_rmb;
        }
        impl Barrier for Write {
            const RUN: fn() = barrier::smp_wmb;
        }

        pub(crate) fn smp_mb<B: Barrier>(_: B) {
            B::RUN();
        }
    }

    /// A spinlock that keeps interrupts off until the last such lock is released, in any order.
    pub(crate) type SpinLockIrq<T> = Lock<T, SpinLockIrqBackend>;

    macro_rules! new_spinlock_irq {
        ($inner:expr) => {
            kernel::sync::SpinLockIrq::new(
                $inner,
                kernel::optional_name!(),
                kernel::static_lock_class!(),
            )
        };
    }
    pub(crate) use new_spinlock_irq;

    pub(crate) struct SpinLockIrqBackend;

    // SAFETY: Locking is left to `SpinLockBackend`, and the default `relock` calls `lock`.
    unsafe impl Backend for SpinLockIrqBackend {
        type State = <SpinLockBackend as Backend>::State;
        type GuardState = ();

        unsafe fn init(
            lock: *mut Self::State,
            name: *const stock_kernel::ffi::c_char,
            key: *mut stock_kernel::bindings::lock_class_key,
        ) {
            // SAFETY: The requirements are the same as this function's.
            unsafe { SpinLockBackend::init(lock, name, key) }
        }

        unsafe fn lock(lock: *mut Self::State) {
            // SAFETY: The caller has initialised `lock`, and `unlock` lets interrupts in again.
            unsafe {
                bindings::rdma_rs_hold_interrupts();
                SpinLockBackend::lock(lock)
            }
        }

        unsafe fn try_lock(lock: *mut Self::State) -> Option<()> {
            // SAFETY: As in `lock`. Without a guard, the hold is given up here.
            unsafe {
                bindings::rdma_rs_hold_interrupts();
                let taken = SpinLockBackend::try_lock(lock);
                if taken.is_none() {
                    bindings::rdma_rs_release_interrupts();
                }
                taken
            }
        }

        unsafe fn unlock(lock: *mut Self::State, (): &()) {
            // SAFETY: The caller owns `lock`, and with it one hold on this CPU.
            unsafe {
                SpinLockBackend::unlock(lock, &());
                bindings::rdma_rs_release_interrupts();
            }
        }

        unsafe fn assert_is_held(lock: *mut Self::State) {
            // SAFETY: The requirements are the same as this function's.
            unsafe { SpinLockBackend::assert_is_held(lock) }
        }
    }
}
