// SPDX-License-Identifier: GPL-2.0

//! Unpredictable numbers for objects, and lock-free lookup by number.
//!
//! The numbers are drawn at random, so they are sparse and are kept in an `rhashtable`.

use core::marker::PhantomData;
use core::ops::RangeInclusive;
use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};
use kernel::sync::barrier::smp_mb;
use kernel::sync::{rcu, Arc};
use kernel::types::Opaque;

use super::loan::Loan;
use crate::os::bindings;
use crate::os::refusal::refuse;

/// The most numbers that a table has in use at once.
pub(crate) const CAPACITY: u32 = 1 << 20;
/// With 2^24 numbers to draw from, at most one draw in 16 hits a number that is in use.
const MAX_DRAWS: usize = 16;

#[repr(C)]
struct Node {
    link: Opaque<bindings::rdma_rs_table_node>,
    /// Null until the entry is published.
    object: Atomic<*mut c_void>,
    rcu: Opaque<bindings::kvfree_rcu_head>,
}

/// A map from numbers to lent objects. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` is initialised. Each of its nodes is the [`Node`] of an [`Entry`].
pub(crate) struct Table<T> {
    raw: Pin<KBox<Opaque<bindings::rhashtable>>>,
    numbers: RangeInclusive<u32>,
    drawn: Atomic<u32>,
    /// Objects go in and come out through shared references, so `T` must be invariant.
    objects: PhantomData<*mut T>,
}

// SAFETY: An `rhashtable` may be used from any thread, and this one hands out only loans.
unsafe impl<T: Sync> Send for Table<T> {}
// SAFETY: As above.
unsafe impl<T: Sync> Sync for Table<T> {}

impl<T> Table<T> {
    /// `numbers` should be many more than [`CAPACITY`].
    pub(crate) fn new(numbers: RangeInclusive<u32>) -> Result<Arc<Self>> {
        // SAFETY: `raw` is pinned memory for the table.
        let init = |raw| to_result(unsafe { bindings::rdma_rs_table_init(raw) });
        let table = Self {
            raw: KBox::pin_init(Opaque::try_ffi_init(init), GFP_KERNEL)?,
            numbers,
            drawn: Atomic::new(0),
            objects: PhantomData,
        };
        Ok(Arc::new(table, GFP_KERNEL)?)
    }

    /// Looks up an object. May be called in any context.
    pub(crate) fn get(&self, number: u32) -> Option<Loan<T>> {
        let _rcu = rcu::read_lock();
        // SAFETY: By the invariant. A node is freed only after a grace period.
        let node = unsafe {
            bindings::rdma_rs_table_lookup(self.raw.get(), number)
                .cast::<Node>()
                .as_ref()
        }?;
        let lend = || {
            let object = NonNull::new(node.object.load(Acquire))?;
            // SAFETY: The pointer was that of an entry's loan at some time in this RCU section.
            unsafe { Loan::try_from_raw(object.cast()) }
        };
        // If the object is being destroyed, another may have replaced it under the same number.
        lend().or_else(|| {
            // A failed `refcount_inc_not_zero` is no barrier, and the retry must see the new one.
            smp_mb(Full);
            lend()
        })
    }

    fn draw(&self) -> Option<u32> {
        let (first, last) = self.numbers.clone().into_inner();
        let count = u64::from(last.checked_sub(first)?).saturating_add(1);
        first.checked_add(crate::os::random::<u64>().checked_rem(count)? as u32)
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The table is empty, because entries keep it alive.
        unsafe { bindings::rhashtable_destroy(self.raw.get()) };
    }
}

/// A number in a [`Table`], taken until this is dropped. Needs process context throughout.
///
/// # Invariants
///
/// `node` is a leaked `KBox` that is in `table`. Its object is null or that of `loan`.
pub(crate) struct Entry<T> {
    table: Arc<Table<T>>,
    node: NonNull<Node>,
    number: u32,
    /// Whether it counts towards [`CAPACITY`].
    drawn: bool,
    loan: Option<Loan<T>>,
}

// SAFETY: The node is changed only atomically or under the table's locks.
unsafe impl<T: Sync> Send for Entry<T> {}
// SAFETY: A shared reference gives only the number.
unsafe impl<T: Sync> Sync for Entry<T> {}

impl<T> Entry<T> {
    /// Takes a free number at random.
    pub(crate) fn reserve(table: &Arc<Table<T>>) -> Result<Self> {
        let full = || refuse(ENOMEM, "no number is left for another object of this kind");
        for _ in 0..MAX_DRAWS {
            let mut entry = match Self::reserve_exact(table, table.draw().ok_or(EINVAL)?) {
                Err(error) if error == EBUSY => continue,
                result => result?,
            };
            entry.drawn = true;
            let fits = table.drawn.fetch_add(1, Relaxed) < CAPACITY;
            return fits.then_some(entry).ok_or_else(full);
        }
        Err(full())
    }

    /// Takes a well-known number, or fails with `EBUSY`.
    pub(crate) fn reserve_exact(table: &Arc<Table<T>>, number: u32) -> Result<Self> {
        let node = Node {
            link: Opaque::new(bindings::rdma_rs_table_node {
                number,
                ..Default::default()
            }),
            object: Atomic::new(core::ptr::null_mut()),
            rcu: Opaque::uninit(),
        };
        let node = NonNull::from(KBox::leak(KBox::new(node, GFP_KERNEL_ACCOUNT)?));
        // SAFETY: The table is initialised. A node that it refuses is still ours alone.
        unsafe {
            to_result(bindings::rdma_rs_table_insert(
                table.raw.get(),
                node.as_ptr().cast(),
            ))
            .inspect_err(|_| drop(KBox::from_raw(node.as_ptr())))
            .map_err(|error| if error == ENOMEM { ENOMEM } else { EBUSY })?;
        }
        // INVARIANT: Just inserted.
        Ok(Self {
            table: table.clone(),
            node,
            number,
            drawn: false,
            loan: None,
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// Makes the object visible under this number.
    pub(crate) fn publish(mut self, loan: Loan<T>) -> Self {
        self.replace(loan);
        self
    }

    /// Puts another object under this number. A lookup finds one or the other.
    pub(crate) fn replace(&mut self, loan: Loan<T>) {
        // SAFETY: By the invariant.
        let node = unsafe { self.node.as_ref() };
        node.object.store(loan.as_ptr().as_ptr().cast(), Release);
        // INVARIANT: The loan stays here until the table no longer points to it.
        self.loan = Some(loan);
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        let node = self.node.as_ptr();
        // SAFETY: By the invariant. Lookups that have found the node end within a grace period.
        unsafe {
            bindings::rdma_rs_table_remove(self.table.raw.get(), node.cast());
            bindings::kvfree_call_rcu((*node).rcu.get(), node.cast());
        }
        self.table.drawn.fetch_sub(self.drawn.into(), Relaxed);
    }
}
