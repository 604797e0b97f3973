// SPDX-License-Identifier: GPL-2.0

//! An object with one owner and many short-lived borrowers.
//!
//! With `Arc`, whoever drops the last reference destroys the object, which may be a softirq, and
//! some time after the destroy verb has returned. Here the [`Owner`] waits for all [`Loan`]s and
//! then destroys the object itself, in a context that may sleep.
//!
//! # Examples
//!
//! ```ignore
//! let cq = Owner::from_value(queue)?; // in the create verb
//! let loan = cq.lend(); // for a QP, which may clone and drop it in any context
//! drop(loan);
//! drop(cq); // in the destroy verb: sleeps until all loans are back, then drops `queue`
//! ```

use core::marker::PhantomData;
use core::mem::{offset_of, ManuallyDrop};
use core::ops::Deref;
use core::ptr::NonNull;

use kernel::prelude::*;
use kernel::sync::{Completion, Refcount};
use kernel::types::Opaque;

use crate::os::bindings;

#[pin_data]
#[repr(C)]
pub(super) struct Lent<T> {
    /// One for the owner, until it starts to wait, and one for each loan.
    users: Refcount,
    #[pin]
    returned: Completion,
    #[pin]
    rcu: Opaque<bindings::kvfree_rcu_head>,
    #[pin]
    value: T,
}

/// The owner of a pinned `T`. Dropping it sleeps until every [`Loan`] is back.
///
/// # Invariants
///
/// Its loan is the first of a leaked `KBox`, and this is the box's only `Owner`. The memory, though
/// not the value, lasts for an RCU grace period after the drop.
// The owner drops `T` on whichever thread it is on, so the marker makes `Send` need `T: Send` too.
pub(crate) struct Owner<T>(ManuallyDrop<Loan<T>>, PhantomData<T>);

/// A reference that keeps an [`Owner`] waiting. It may be cloned and dropped in any context.
///
/// # Invariants
///
/// It holds one count in `users`.
pub(crate) struct Loan<T>(NonNull<Lent<T>>);

// SAFETY: A loan gives only `&T`, and never drops `T`.
unsafe impl<T: Sync> Send for Loan<T> {}
// SAFETY: As above.
unsafe impl<T: Sync> Sync for Loan<T> {}

impl<T> Owner<T> {
    /// Allocates the object, charged to the caller's memory cgroup.
    pub(crate) fn new<E>(value: impl PinInit<T, E>) -> Result<Self>
    where
        Error: From<E>,
    {
        let lent = KBox::try_pin_init::<Error>(
            try_pin_init!(Lent {
                users: Refcount::new(1),
                returned <- Completion::new(),
                rcu <- Opaque::uninit(),
                value <- value,
            }),
            GFP_KERNEL_ACCOUNT,
        )?;
        // SAFETY: The value is never moved; it is dropped in place.
        let lent = KBox::leak(unsafe { Pin::into_inner_unchecked(lent) });
        // INVARIANT: The box was just leaked, with one count in `users`.
        Ok(Self(ManuallyDrop::new(Loan(lent.into())), PhantomData))
    }

    /// Like [`Self::new`], for a value that needs no pinning.
    pub(crate) fn from_value(value: T) -> Result<Self> {
        Self::new::<core::convert::Infallible>(value)
    }

    pub(crate) fn lend(&self) -> Loan<T> {
        Loan::clone(&self.0)
    }
}

impl<T> Deref for Owner<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        if !self.0.lent().users.dec_and_test() {
            self.0.lent().returned.wait_for_completion();
        }
        let lent = self.0.as_ptr().as_ptr();
        const { assert!(offset_of!(Lent<T>, rcu) < 4096) };
        // SAFETY: `users` is zero and cannot rise again, so nobody else refers to the value. RCU
        // readers may still look at its start, which is why the box is freed after a grace period.
        // The head is as near to the box's start as `kvfree_rcu()` requires.
        unsafe {
            core::ptr::drop_in_place(&raw mut (*lent).value);
            bindings::kvfree_call_rcu((*lent).rcu.get(), lent.cast());
        }
    }
}

impl<T> Loan<T> {
    fn lent(&self) -> &Lent<T> {
        // SAFETY: The owner destroys the object only after its last use of its own loan, and when
        // all others are back.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn as_ptr(&self) -> NonNull<Lent<T>> {
        self.0
    }

    /// Takes another loan, unless the owner is waiting and the last one is back.
    ///
    /// # Safety
    ///
    /// `lent` must be the [`Self::as_ptr`] of a loan that existed during this RCU read-side section.
    pub(super) unsafe fn try_from_raw(lent: NonNull<Lent<T>>) -> Option<Self> {
        // SAFETY: The memory lasts for a grace period. A `Refcount` is a transparent `refcount_t`.
        unsafe { bindings::rdma_rs_refcount_inc_not_zero((&raw mut (*lent.as_ptr()).users).cast()) }
            // INVARIANT: The count was just taken.
            .then(|| Self(lent))
    }
}

impl<T> Deref for Loan<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.lent().value
    }
}

impl<T> Clone for Loan<T> {
    fn clone(&self) -> Self {
        self.lent().users.inc();
        // INVARIANT: The count was just taken.
        Self(self.0)
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        let lent = self.0.as_ptr();
        // SAFETY: The count keeps the box alive until it is given up. If it is the last, the owner
        // is waiting and goes on only after `complete_all` has dropped the completion's lock.
        unsafe {
            if (*lent).users.dec_and_test() {
                (*lent).returned.complete_all();
            }
        }
    }
}
