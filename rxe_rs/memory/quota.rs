// SPDX-License-Identifier: GPL-2.0

//! Limits on what a device's users may hold together.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

use crate::os::refusal::OrRefuse;

/// A limit on bytes, or on objects that have no number and hence no table to limit them.
pub(crate) struct Quota {
    taken: Arc<Atomic<u64>>,
    limit: u32,
}

/// One object's share of a [`Quota`], which dropping returns.
pub(crate) struct Share(Arc<Atomic<u64>>, u32);

impl Quota {
    pub(crate) fn new(limit: u32) -> Result<Self> {
        Ok(Self {
            taken: Arc::new(Atomic::new(0), GFP_KERNEL)?,
            limit,
        })
    }

    pub(crate) fn take(&self) -> Result<Share> {
        self.take_many(1)
    }

    pub(crate) fn take_many(&self, amount: u32) -> Result<Share> {
        let taken = self.taken.fetch_add(amount.into(), Relaxed);
        Some(Share(self.taken.clone(), amount))
            .filter(|_| taken.saturating_add(amount.into()) <= self.limit.into())
            .or_refuse(ENOMEM, "the device has no room for more of this kind")
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1.into(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_or_dropped_share_takes_nothing() {
        let quota = Quota::new(10).unwrap();
        let most = quota.take_many(9).unwrap();
        assert_eq!(quota.take_many(2).err(), Some(ENOMEM));
        let _last = quota.take().unwrap();
        assert!(quota.take().is_err());
        drop(most);
        assert!(quota.take_many(9).is_ok());
    }
}
