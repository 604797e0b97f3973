// SPDX-License-Identifier: GPL-2.0

//! Shows raw packet QPs each frame that an Ethernet device receives, through a netfilter hook.

use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, Arc, Mutex};
use kernel::types::Opaque;

use super::skb::Skb;
use super::{rtnl_lock, Frame, NetDevice, NetdevListener, Netdevs};
use crate::os::bindings;
use crate::os::notifier::Notifier;

/// Sees a device's frames.
pub(crate) trait Tapper: Send + Sync + 'static {
    /// Called in softirq context. Returns whether the frame is to be kept from the stack.
    fn takes(&self, frame: &Frame<'_>) -> bool;
}

/// A hook that is registered.
///
/// # Invariants
///
/// `hook` is registered on `device`, which has not left its namespace since. It is dropped under
/// the RTNL lock, and before its [`Tap`].
struct Installed {
    hook: *mut bindings::nf_hook_ops,
    device: ARef<NetDevice>,
}

// SAFETY: Only netfilter touches the hook, which may be unregistered from any thread.
unsafe impl Send for Installed {}

impl Drop for Installed {
    fn drop(&mut self) {
        let info = self.device.info();
        // SAFETY: By the invariant. A namespace outlives the unregistering of its devices.
        unsafe {
            bindings::rdma_rs_nf_unregister_net_hook(info.net, self.hook);
            if info.registered {
                bindings::dev_set_promiscuity(self.device.as_ptr(), -1);
            }
        }
    }
}

impl NetdevListener for Arc<Mutex<KVec<Installed>>> {
    fn event(&self, event: bindings::netdev_cmd, device: &NetDevice) {
        // Also sent when a device moves to another namespace.
        if event == bindings::NETDEV_UNREGISTER {
            self.lock().retain(|it| *it.device != *device);
        }
    }
}

/// Removes each hook as its device leaves its namespace, which may then end before the [`Tap`] does.
pub(crate) struct Taps {
    installed: Arc<Mutex<KVec<Installed>>>,
    _notifier: Notifier<Netdevs<Arc<Mutex<KVec<Installed>>>>>,
}

impl Taps {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let installed = Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?;
        let this = Self {
            _notifier: Notifier::register(Netdevs(installed.clone()))?,
            installed,
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }
}

/// Keeps a device promiscuous and shows its frames to a [`Tapper`]. Both ends of that sleep.
///
/// # Invariants
///
/// The hook's private data is the tapper. It is registered only while it is among `taps`.
pub(crate) struct Tap<T> {
    hook: Pin<KBox<Opaque<bindings::nf_hook_ops>>>,
    taps: Arc<Taps>,
    _tapper: Arc<T>,
}

// SAFETY: Only netfilter touches the hook, which may be unregistered from any thread.
unsafe impl<T: Tapper> Send for Tap<T> {}

impl<T: Tapper> Tap<T> {
    /// Also turns LRO off for good, as a bridge does: the frames that it merges cannot be split again.
    pub(crate) fn open(taps: &Arc<Taps>, device: &NetDevice, tapper: Arc<T>) -> Result<Self> {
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
        taps.installed.lock().reserve(1, GFP_KERNEL)?;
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
        // INVARIANT: Just registered. The RTNL lock has kept the room that was reserved.
        let installed = Installed {
            hook: hook.get(),
            device: device.into(),
        };
        let _ = taps.installed.lock().push_within_capacity(installed);
        Ok(Self {
            hook,
            taps: taps.clone(),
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
        let is_other = |it: &mut Installed| it.hook != self.hook.get();
        self.taps.installed.lock().retain(is_other);
        drop(rtnl);
        // SAFETY: It may be called wherever sleeping is allowed. It ends all calls of the hook.
        unsafe { bindings::synchronize_net() };
    }
}
