// SPDX-License-Identifier: GPL-2.0

//! Routing and sending through a tunnel's sockets.

use core::ptr::NonNull;

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use kernel::sync::rcu;

use super::super::bindings;
use super::super::racy::peek;
use super::lease::Lease;
use super::{NetDevice, Outgoing};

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

    #[inline]
    fn bytes_in_flight(&self) -> usize {
        // SAFETY: The socket is counted, and C gives the offset of an `atomic_t` in it.
        let count = peek(unsafe {
            Atomic::<i32>::from_ptr(
                self.0
                    .byte_add(bindings::RDMA_RS_SK_WMEM_ALLOC_OFFSET)
                    .cast(),
            )
        });
        count.wrapping_sub(bindings::RDMA_RS_SK_WMEM_ALLOC_BIAS) as u32 as usize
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

/// What a route is looked up by. IPv4 addresses are in the last four bytes.
pub(crate) type RouteKey = bindings::rdma_rs_flow;

/// The sending side of a tunnel. Once the tunnel has closed, nothing leaves.
///
/// Its namespace cannot finish ending until this and its routes are dropped.
pub(crate) struct Sockets {
    pub(super) ipv4: Socket,
    pub(super) ipv6: Option<Socket>,
    pub(super) lease: Lease,
}

impl Sockets {
    /// The memory held by what was sent and has been neither transmitted nor dropped.
    #[inline]
    pub(crate) fn bytes_in_flight(&self) -> usize {
        let ipv6 = self.ipv6.as_ref().map_or(0, Socket::bytes_in_flight);
        self.ipv4.bytes_in_flight().wrapping_add(ipv6)
    }

    /// Whether `device` is in the tunnel's namespace.
    pub(crate) fn is_beside(&self, device: &NetDevice) -> bool {
        // SAFETY: Both are counted. The helper only compares their namespaces' addresses.
        unsafe { bindings::rdma_rs_same_net(self.ipv4.0, device.as_ptr()) }
    }

    pub(crate) fn route(&self, ipv4: bool, key: &RouteKey) -> Result<Route> {
        let socket = if ipv4 {
            &self.ipv4
        } else {
            self.ipv6.as_ref().ok_or(EAFNOSUPPORT)?
        };
        let mut cookie = 0;
        let _rcu = rcu::read_lock();
        // SAFETY: The socket is counted, and with its user data set its namespace outlives `_rcu`.
        let dst = unsafe {
            if bindings::rdma_rs_sk_user_data(socket.0).is_null() {
                return Err(ENETDOWN);
            }
            from_err_ptr(bindings::rdma_rs_route_lookup(socket.0, key, &mut cookie))?
        };
        // INVARIANT: The lookup returns a counted entry of the socket's family.
        let mut route = Route {
            dst: NonNull::new(dst).ok_or(ENETUNREACH)?,
            cookie,
            takes_batches: true,
            socket: socket.clone(),
            _lease: self.lease.clone(),
        };
        route.check();
        Ok(route)
    }
}

/// A cached route. It turns invalid when its device is removed, and does not hold that up.
///
/// The exception is IPsec's black hole, which holds the loopback device until it is dropped.
///
/// # Invariants
///
/// `dst` is a counted route of `socket`'s family and namespace.
pub(crate) struct Route {
    dst: NonNull<bindings::dst_entry>,
    cookie: u32,
    takes_batches: bool,
    socket: Socket,
    /// Releasing a route updates its namespace's count of routes.
    _lease: Lease,
}

// SAFETY: Routes are shared among CPUs and may be released on any.
unsafe impl Send for Route {}

impl Route {
    /// Returns whether the route still holds, and takes note of its device's offloads.
    pub(crate) fn check(&mut self) -> bool {
        // SAFETY: By the invariant. The check reads the namespace, which the lease keeps, and the
        // device, which the helper's RCU section keeps.
        let state = unsafe { bindings::rdma_rs_dst_check(self.dst.as_ptr(), self.cookie) };
        self.takes_batches = state.takes_batches;
        state.valid
    }

    /// False if a batch would only be copied or taken apart again, as of the last check.
    pub(crate) fn takes_batches(&self) -> bool {
        self.takes_batches
    }

    /// Hands the datagrams to the IP layer, with interrupts on. Returns false if they were dropped.
    pub(crate) fn send(&self, outgoing: Outgoing) -> bool {
        let skb = outgoing.finish(&self.socket);
        // SAFETY: By the invariant. The skb starts with IP and UDP headers, and is given away.
        unsafe {
            bindings::rdma_rs_udp_tunnel_send(self.socket.0, self.dst.as_ptr(), skb.into_raw())
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::rdma_rs_dst_release(self.dst.as_ptr()) };
    }
}
