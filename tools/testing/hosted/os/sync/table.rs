// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::sync::table`. Drawn numbers count from one, and are not used again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::Mutex;

use kernel::prelude::*;
use kernel::sync::Arc;

use super::loan::Loan;

pub(crate) const CAPACITY: u32 = 1 << 20;

pub(crate) struct Table<T>(Mutex<BTreeMap<u32, Option<Loan<T>>>>, AtomicU32);
pub(crate) struct Entry<T>(Arc<Table<T>>, u32);

impl<T> Table<T> {
    pub(crate) fn new(_: RangeInclusive<u32>) -> Result<Arc<Self>> {
        Arc::new(Self(Mutex::default(), AtomicU32::new(1)), GFP_KERNEL)
    }

    pub(crate) fn get(&self, number: u32) -> Option<Loan<T>> {
        self.0.lock().unwrap().get(&number)?.clone()
    }
}

impl<T> Entry<T> {
    pub(crate) fn reserve(table: &Arc<Table<T>>) -> Result<Self> {
        Self::reserve_exact(table, table.1.fetch_add(1, Relaxed))
    }

    pub(crate) fn reserve_exact(table: &Arc<Table<T>>, number: u32) -> Result<Self> {
        let mut entries = table.0.lock().unwrap();
        if entries.contains_key(&number) {
            return Err(EBUSY);
        }
        entries.insert(number, None);
        Ok(Self(table.clone(), number))
    }

    pub(crate) fn number(&self) -> u32 {
        self.1
    }

    pub(crate) fn publish(mut self, loan: Loan<T>) -> Self {
        self.replace(loan);
        self
    }

    pub(crate) fn replace(&mut self, loan: Loan<T>) {
        self.0 .0.lock().unwrap().insert(self.1, Some(loan));
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        self.0 .0.lock().unwrap().remove(&self.1);
    }
}
