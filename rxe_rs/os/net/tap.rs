// SPDX-License-Identifier: GPL-2.0

//! A look at each frame that an Ethernet device receives, before the stack has it.

use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::Arc;
use kernel::types::Opaque;

use super::super::bindings;
use super::datagram::Skb;
use super::{rtnl_lock, Frame, NetDevice};

/// Sees a device's frames.
pub(crate) trait Tapper: Send + Sync + 'static {
    /// Called in softirq context. Returns whether the frame is to be kept from the stack.
    fn takes(&self, frame: &Frame<'_>) -> bool;
}

/// Keeps a device promiscuous and shows its frames to a [`Tapper`]. Both ends of that sleep.
///
/// # Invariants
///
/// The hook is registered on `device`, and its private data is the tapper.
pub(crate) struct Tap<T> {
    hook: Pin<KBox<Opaque<bindings::nf_hook_ops>>>,
    device: ARef<NetDevice>,
    _tapper: Arc<T>,
}

// SAFETY: Only netfilter touches the hook, which may be unregistered from any thread.
unsafe impl<T: Tapper> Send for Tap<T> {}

impl<T: Tapper> Tap<T> {
    pub(crate) fn open(device: &NetDevice, tapper: Arc<T>) -> Result<Self> {
        let hook = Opaque::new(bindings::nf_hook_ops {
            hook: Some(Self::on_frame),
            priv_: Arc::as_ptr(&tapper).cast_mut().cast(),
            ..Default::default()
        });
        let hook = KBox::pin(hook, GFP_KERNEL)?;
        let _rtnl = rtnl_lock();
        if !device.is_ethernet() {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The RTNL lock is held. The hook is pinned, and it and the tapper are kept until
        // no call can be running.
        to_result(unsafe { bindings::rdma_rs_tap_open(device.as_ptr(), hook.get()) })?;
        // INVARIANT: Just registered.
        Ok(Self {
            hook,
            device: device.into(),
            _tapper: tapper,
        })
    }

    /// # Safety
    ///
    /// Must be called by netfilter, as the ingress hook that `open` registered.
    unsafe extern "C" fn on_frame(
        tapper: *mut c_void,
        skb: *mut bindings::sk_buff,
        _: *const bindings::nf_hook_state,
    ) -> c_uint {
        // SAFETY: The RCU read lock keeps the tapper. The hook gets an skb whose MAC header has
        // been pulled, and owns it if it answers `NF_STOLEN`.
        unsafe {
            if !(*tapper.cast::<T>()).takes(&Frame::from_raw(skb)) {
                return bindings::NF_ACCEPT;
            }
            drop(Skb::from_raw(NonNull::new_unchecked(skb)));
        }
        bindings::NF_STOLEN
    }
}

impl<T> Drop for Tap<T> {
    fn drop(&mut self) {
        let rtnl = rtnl_lock();
        // SAFETY: By the invariant, and the RTNL lock is held.
        unsafe { bindings::rdma_rs_tap_close(self.device.as_ptr(), self.hook.get()) };
        drop(rtnl);
        // SAFETY: It may be called wherever sleeping is allowed. It ends all calls of the hook.
        unsafe { bindings::synchronize_net() };
    }
}
