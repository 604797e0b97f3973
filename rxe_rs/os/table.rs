// SPDX-License-Identifier: GPL-2.0

//! Numbers for objects, and lock-free lookup by number.
//!
//! The `kernel` crate's `XArray` has neither allocation of indices nor RCU readers.

use core::marker::PhantomData;
use core::ops::RangeInclusive;
use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::Full;
use kernel::sync::barrier::smp_mb;
use kernel::sync::Arc;
use kernel::types::Opaque;

use super::bindings;
use super::loan::Loan;
use super::refusal::refuse;

/// A map from numbers to lent objects.
///
/// # Invariants
///
/// Each object in `raw` is that of a loan that an [`Entry`] holds.
#[pin_data(PinnedDrop)]
pub(crate) struct Table<T> {
    #[pin]
    raw: Opaque<bindings::rdma_rs_table>,
    numbers: RangeInclusive<u32>,
    objects: PhantomData<Loan<T>>,
}

// SAFETY: An xarray may be used from any thread, and this one hands out only loans.
unsafe impl<T: Sync> Send for Table<T> {}
// SAFETY: As above.
unsafe impl<T: Sync> Sync for Table<T> {}

impl<T> Table<T> {
    pub(crate) fn new(numbers: RangeInclusive<u32>) -> Result<Arc<Self>> {
        let table = try_pin_init!(Self {
            // SAFETY: `raw` is the field's memory, which is pinned.
            raw <- Opaque::ffi_init(|raw| unsafe { bindings::rdma_rs_table_init(raw) }),
            numbers,
            objects: PhantomData,
        });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// Looks up an object. May be called in any context.
    pub(crate) fn get(&self, number: u32) -> Option<Loan<T>> {
        let lend = || {
            // SAFETY: The table is initialised. By the invariant each entry points to a `Lent`,
            // which starts with its count and number, and is freed after a grace period.
            let count = unsafe { bindings::rdma_rs_table_get(self.raw.get(), number) };
            // SAFETY: The helper has taken a count of that `Lent`.
            NonNull::new(count).map(|count| unsafe { Loan::from_raw(count.cast()) })
        };
        // An object that has just gone may have been replaced, and not removed.
        lend().or_else(|| {
            // A refused loan orders nothing, and the second look must see the replacement.
            smp_mb(Full);
            lend()
        })
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Table<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The table is initialised, and empty because entries keep the table alive.
        unsafe { bindings::xa_destroy(&raw mut (*self.raw.get()).array) };
    }
}

/// A number in a [`Table`], taken until this is dropped. Needs process context throughout.
pub(crate) struct Entry<T> {
    table: Arc<Table<T>>,
    number: u32,
    loan: Option<Loan<T>>,
}

impl<T> Entry<T> {
    /// Takes the next free number. Numbers go round, so a freed one is not soon reused.
    pub(crate) fn reserve(table: &Arc<Table<T>>) -> Result<Self> {
        let (first, last) = table.numbers.clone().into_inner();
        let mut number = 0;
        // SAFETY: The table is initialised.
        let result = unsafe {
            bindings::rdma_rs_table_reserve_cyclic(table.raw.get(), &mut number, first, last)
        };
        // A full table reports EBUSY, which the verbs would take for an object in use.
        to_result(result)
            .map_err(|_| refuse(ENOMEM, "no number is left for another object of this kind"))?;
        Ok(Self {
            table: table.clone(),
            number,
            loan: None,
        })
    }

    /// Takes a well-known number.
    pub(crate) fn reserve_exact(table: &Arc<Table<T>>, number: u32) -> Result<Self> {
        // SAFETY: The table is initialised.
        to_result(unsafe { bindings::rdma_rs_table_reserve_exact(table.raw.get(), number) })?;
        Ok(Self {
            table: table.clone(),
            number,
            loan: None,
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// Makes the object visible under this number, which must be its only one.
    pub(crate) fn publish(mut self, loan: Loan<T>) -> Self {
        self.replace(loan);
        self
    }

    /// Puts another object under this number. A lookup finds one or the other.
    pub(crate) fn replace(&mut self, loan: Loan<T>) {
        self.set(loan.as_ptr().as_ptr().cast());
        // INVARIANT: The loan stays here until the table no longer points to it.
        self.loan = Some(loan);
    }

    fn set(&self, object: *mut bindings::rdma_rs_numbered) {
        // SAFETY: The table is initialised, and the number is this entry's.
        unsafe { bindings::rdma_rs_table_set(self.table.raw.get(), self.number, object) };
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        self.set(core::ptr::null_mut());
    }
}
