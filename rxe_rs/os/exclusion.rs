// SPDX-License-Identifier: GPL-2.0

//! Keeps two modules that claim the same resources from being loaded together.

use kernel::prelude::*;

use super::bindings;
use super::notifier::{ChainFn, Listener, Notifier};

struct Rival(&'static CStr);

impl Listener for Rival {
    const REGISTER: ChainFn = bindings::register_module_notifier;
    const UNREGISTER: ChainFn = bindings::unregister_module_notifier;

    unsafe fn notify(&self, event: c_ulong, module: *mut c_void) -> Result {
        // SAFETY: The module chain passes a live `struct module`, and the name is a C string.
        let is_rival =
            unsafe { bindings::rdma_rs_module_is_named(module.cast(), self.0.as_char_ptr()) };
        if is_rival && event == bindings::MODULE_STATE_COMING as c_ulong {
            pr_err!("{} cannot be loaded beside this module\n", self.0);
            return Err(EBUSY);
        }
        Ok(())
    }
}

/// While this exists, loading the rival module fails with `EBUSY`.
pub(crate) struct Exclusion(#[expect(dead_code)] Notifier<Rival>);

impl Exclusion {
    /// Fails with `EBUSY` if `rival` is already there.
    pub(crate) fn new(rival: &'static CStr) -> Result<Self> {
        // Listen first, so that the rival cannot slip in after the check.
        let notifier = Notifier::register(Rival(rival))?;
        // SAFETY: The name is a C string.
        if unsafe { bindings::rdma_rs_module_is_loaded(rival.as_char_ptr()) } {
            pr_err!("cannot be loaded beside {rival}; remove that first (rmmod {rival})\n");
            return Err(EBUSY);
        }
        Ok(Self(notifier))
    }
}
