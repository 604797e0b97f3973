// SPDX-License-Identifier: GPL-2.0

//! Shows raw packet QPs each frame that an Ethernet device receives, through a netfilter hook.

use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::Arc;
use kernel::types::Opaque;

use super::skb::Skb;
use super::{rtnl_lock, Frame, NetDevice};
use crate::os::bindings;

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
    /// Also turns LRO off for good, as a bridge does: the frames that it merges cannot be split again.
    pub(crate) fn open(device: &NetDevice, tapper: Arc<T>) -> Result<Self> {
        let hook = Opaque::new(bindings::nf_hook_ops {
            hook: Some(Self::on_frame),
            priv_: Arc::as_ptr(&tapper).cast_mut().cast(),
            dev: device.as_ptr(),
            pf: bindings::NFPROTO_NETDEV as u8,
            hooknum: bindings::NF_NETDEV_INGRESS,
            // Last, so that the rules of nftables apply.
            priority: c_int::MAX,
            ..Default::default()
        });
        let hook = KBox::pin(hook, GFP_KERNEL)?;
        let _rtnl = rtnl_lock();
        let (netdev, info) = (device.as_ptr(), device.info());
        if !info.ethernet || !cfg!(CONFIG_NETFILTER_INGRESS) {
            return Err(EOPNOTSUPP);
        }
        if !info.registered {
            return Err(ENODEV);
        }
        // SAFETY: The RTNL lock keeps the device in its namespace. The hook is pinned, and it and
        // the tapper are kept until no call can be running.
        unsafe {
            to_result(bindings::dev_set_promiscuity(netdev, 1))?;
            to_result(bindings::rdma_rs_nf_register_net_hook(info.net, hook.get())).inspect_err(
                |_| {
                    bindings::dev_set_promiscuity(netdev, -1);
                },
            )?;
            bindings::dev_disable_lro(netdev);
        }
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
        let info = self.device.info();
        // SAFETY: By the invariant, and the RTNL lock is held. An ingress hook belongs to its
        // device, and moves with it to another namespace. That waits for its devices to be freed.
        unsafe {
            bindings::rdma_rs_nf_unregister_net_hook(info.net, self.hook.get());
            if info.registered {
                bindings::dev_set_promiscuity(self.device.as_ptr(), -1);
            }
        }
        drop(rtnl);
        // SAFETY: It may be called wherever sleeping is allowed. It ends all calls of the hook.
        unsafe { bindings::synchronize_net() };
    }
}
