// SPDX-License-Identifier: GPL-2.0

//! A handle on the network namespace that a device sends in.

use kernel::sync::rcu;

use super::lease::Lease;
use super::NetDevice;
use crate::os::bindings;

/// A counted reference to a tunnel socket, which may have been closed.
///
/// # Invariants
///
/// It holds a count of `sk_refcnt`. While the socket's user data is set, and for an RCU grace
/// period after, its namespace is alive.
pub(super) struct Socket(*mut bindings::sock);

// SAFETY: The operations used here need no lock, and the count may be dropped on any CPU.
unsafe impl Send for Socket {}
// SAFETY: As above.
unsafe impl Sync for Socket {}

impl Socket {
    /// # Safety
    ///
    /// `sock` must be a live socket that satisfies the invariant's second part.
    pub(super) unsafe fn hold(sock: *mut bindings::sock) -> Self {
        // SAFETY: The socket is alive.
        unsafe { bindings::rdma_rs_sock_hold(sock) };
        Self(sock)
    }

    pub(super) fn as_ptr(&self) -> *mut bindings::sock {
        self.0
    }
}

impl Clone for Socket {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant.
        unsafe { Self::hold(self.0) }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_rs_sock_put(self.0) };
    }
}

/// A namespace in which a tunnel was opened. It cannot finish ending until this is dropped.
#[derive(Clone)]
pub(crate) struct Net {
    pub(super) tunnel: Socket,
    pub(super) _lease: Lease,
}

impl Net {
    pub(super) fn as_ptr(&self) -> *mut bindings::net {
        // SAFETY: The socket is counted.
        unsafe { bindings::rdma_rs_sock_net(self.tunnel.0) }
    }

    /// Whether the tunnel is open. If so, the namespace lives until the RCU section ends.
    pub(super) fn is_open(&self, _: &rcu::Guard) -> bool {
        // SAFETY: The socket is counted.
        !unsafe { bindings::rdma_rs_rcu_dereference_sk_user_data(self.tunnel.0) }.is_null()
    }

    pub(crate) fn contains(&self, device: &NetDevice) -> bool {
        // SAFETY: Both are counted. The helper only compares their namespaces' addresses.
        unsafe { bindings::rdma_rs_same_net(self.tunnel.0, device.as_ptr()) }
    }
}
