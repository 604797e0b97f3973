// SPDX-License-Identifier: GPL-2.0

//! Stands in for `os::sync::table`. Numbers count from one, and are not used again.

use std::sync::Mutex;

use kernel::prelude::*;
use kernel::sync::Arc;

use super::loan::Loan;

pub(crate) const CAPACITY: u32 = 1 << 20;

pub(crate) struct Table<T>(Mutex<Vec<Option<Loan<T>>>>);
pub(crate) struct Entry<T>(Arc<Table<T>>, usize);

impl<T> Table<T> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(vec![None])), GFP_KERNEL).unwrap()
    }

    pub(crate) fn get(&self, number: u32) -> Option<Loan<T>> {
        self.0.lock().unwrap().get(number as usize)?.clone()
    }
}

impl<T> Entry<T> {
    pub(crate) fn reserve(table: &Arc<Table<T>>) -> Result<Self> {
        let mut entries = table.0.lock().unwrap();
        entries.push(None);
        Ok(Self(table.clone(), entries.len() - 1))
    }

    pub(crate) fn number(&self) -> u32 {
        self.1 as u32
    }

    pub(crate) fn publish(mut self, loan: Loan<T>) -> Self {
        self.replace(loan);
        self
    }

    pub(crate) fn replace(&mut self, loan: Loan<T>) {
        self.0 .0.lock().unwrap()[self.1] = Some(loan);
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        self.0 .0.lock().unwrap()[self.1] = None;
    }
}
