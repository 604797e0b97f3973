// SPDX-License-Identifier: GPL-2.0

//! A handle on the network namespace that a device sends in.

use kernel::sync::rcu;

use super::NetDevice;
use crate::os::bindings;

/// A namespace in which a tunnel was opened. It cannot finish ending until this is dropped.
///
/// May be cloned and dropped in any context.
///
/// # Invariants
///
/// It holds one of the leases of `net`, and a count of `tunnel`, a socket in `net` that may have
/// been closed. While the socket's user data is set, and for an RCU grace period after, `net` is
/// alive.
pub(crate) struct Net {
    net: *mut bindings::net,
    tunnel: *mut bindings::sock,
}

// SAFETY: The operations used here need no lock, and both counts may be dropped on any CPU.
unsafe impl Send for Net {}
// SAFETY: As above.
unsafe impl Sync for Net {}

impl Net {
    /// # Safety
    ///
    /// `net` must have a lease already, or else a registered device while `Leases` exists.
    /// `tunnel` must be a live socket in `net` that satisfies the invariant's second part.
    pub(super) unsafe fn hold(net: *mut bindings::net, tunnel: *mut bindings::sock) -> Self {
        // SAFETY: The socket is alive. Devices leave before the wait for leases begins, and that
        // ends with the last lease, so their count exists.
        unsafe {
            bindings::rdma_rs_lease_get(net);
            bindings::rdma_rs_sock_hold(tunnel);
        }
        // INVARIANT: Both counts were just taken.
        Self { net, tunnel }
    }

    pub(super) fn as_ptr(&self) -> *mut bindings::net {
        self.net
    }

    /// Whether the tunnel is open. If so, the namespace lives until the RCU section ends.
    pub(super) fn is_open(&self, _: &rcu::Guard) -> bool {
        // SAFETY: The socket is counted.
        !unsafe { bindings::rdma_rs_rcu_dereference_sk_user_data(self.tunnel) }.is_null()
    }

    pub(crate) fn contains(&self, device: &NetDevice) -> bool {
        // SAFETY: Both are counted. The helper only compares their namespaces' addresses.
        unsafe { bindings::rdma_rs_same_net(self.tunnel, device.as_ptr()) }
    }
}

impl Clone for Net {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant.
        unsafe { Self::hold(self.net, self.tunnel) }
    }
}

impl Drop for Net {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The lease goes last, as freeing the socket needs its namespace.
        unsafe {
            bindings::rdma_rs_sock_put(self.tunnel);
            bindings::rdma_rs_lease_put(self.net);
        }
    }
}
