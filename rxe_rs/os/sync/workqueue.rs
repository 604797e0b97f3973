// SPDX-License-Identifier: GPL-2.0

//! A `struct workqueue_struct` that the module owns.
//!
//! Work on a system queue may still be returning from module code when the module is unloaded.

use core::ptr::NonNull;

use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::workqueue::{impl_has_work, new_work, Queue, Work, WorkItem};

use crate::os::bindings;

/// An unbound workqueue. Dropping it sleeps until all its work has finished.
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns.
pub(crate) struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue may be used and destroyed by any task.
unsafe impl Send for Workqueue {}
// SAFETY: As above.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name is a C string, which the function copies.
        let queue = unsafe { bindings::rdma_rs_alloc_unbound_workqueue(name.as_char_ptr()) };
        NonNull::new(queue).map(Self).ok_or(ENOMEM)
    }

    /// Private, because `destroy_workqueue()` does not wait for delayed work.
    fn queue(&self) -> &Queue {
        // SAFETY: By the invariant, the queue lives as long as `self`.
        unsafe { Queue::from_raw(self.0.as_ptr().cast()) }
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) };
    }
}

/// Destroys a workqueue when it runs. It needs a lock class apart from that of spawned closures.
#[pin_data]
struct Destroyer {
    #[pin]
    work: Work<Self>,
    queue: Workqueue,
}

impl_has_work! {
    impl HasWork<Self> for Destroyer { self.work }
}

impl WorkItem for Destroyer {
    type Pointer = Pin<KBox<Self>>;

    fn run(_: Pin<KBox<Self>>) {}
}

/// A [`Workqueue`] whose drop does not wait for its work. The workqueue `reaper` does instead.
pub(crate) struct DetachedWorkqueue {
    destroyer: Option<Pin<KBox<Destroyer>>>,
    reaper: Arc<Workqueue>,
}

impl DetachedWorkqueue {
    pub(crate) fn new(name: &CStr, reaper: Arc<Workqueue>) -> Result<Self> {
        let queue = Workqueue::new(name)?;
        let destroyer = pin_init!(Destroyer { work <- new_work!(), queue });
        Ok(Self {
            destroyer: Some(KBox::pin_init(destroyer, GFP_KERNEL)?),
            reaper,
        })
    }

    pub(crate) fn try_spawn(&self, flags: Flags, work: impl FnOnce() + Send + 'static) -> Result {
        let destroyer = self.destroyer.as_ref().ok_or(ENODEV)?;
        Ok(destroyer.queue.queue().try_spawn(flags, work)?)
    }
}

impl Drop for DetachedWorkqueue {
    fn drop(&mut self) {
        if let Some(destroyer) = self.destroyer.take() {
            self.reaper.queue().enqueue(destroyer);
        }
    }
}
