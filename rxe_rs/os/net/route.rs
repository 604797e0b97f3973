// SPDX-License-Identifier: GPL-2.0

//! Looks up routes for a [`SendSocket`], and sends datagrams along them.

use core::ptr::NonNull;

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::{rcu, Arc};

use super::skb::may_enter_stack;
use super::{Net, Outgoing, SendSocket};
use crate::os::bindings;

/// What a route is looked up by. IPv4 addresses are in the last four bytes.
pub(crate) type RouteKey = bindings::rdma_rs_flow;

/// A cached route. It turns invalid when its device is removed, and does not hold that up.
///
/// The exception is IPsec's black hole, which holds the loopback device until it is dropped.
///
/// # Invariants
///
/// `dst` is a counted route in the namespace of `net`, and an IPv4 one if `ipv4` says so.
pub(crate) struct Route {
    dst: NonNull<bindings::dst_entry>,
    ipv4: bool,
    cookie: u32,
    /// False if a batch would only be copied or taken apart again, as of the last check.
    pub(crate) takes_batches: bool,
    /// The NIC would split a batch itself, and give its packets any IPv4 IDs.
    pub(crate) renumbers: bool,
    net: Arc<Net>,
}

// SAFETY: Routes are shared among CPUs and may be released on any.
unsafe impl Send for Route {}

impl Route {
    /// The socket's mark and user select among policy rules.
    pub(crate) fn new(socket: &SendSocket, ipv4: bool, key: &RouteKey) -> Result<Self> {
        let rcu = rcu::read_lock();
        if !may_enter_stack() || !socket.net.is_open(&rcu) {
            return Err(ENETDOWN);
        }
        // SAFETY: The socket is alive, and its namespace's protocols cannot exit before `rcu` ends.
        let dst = from_err_ptr(unsafe {
            match ipv4 {
                true => bindings::rdma_rs_route_output4(socket.sock, key),
                #[cfg(CONFIG_IPV6)]
                false if bindings::rdma_rs_sk_is_ipv6(socket.sock) => {
                    bindings::rdma_rs_route_output6(socket.sock, key)
                }
                false => return Err(EAFNOSUPPORT),
            }
        })?;
        let dst = NonNull::new(dst).ok_or(ENETUNREACH)?;
        // SAFETY: It is called only for an IPv6 route.
        let cookie = || unsafe {
            bindings::rdma_rs_rt6_get_cookie(bindings::rdma_rs_dst_rt6_info(dst.as_ptr()))
        };
        // INVARIANT: Both look-ups return a counted entry.
        let mut route = Self {
            dst,
            ipv4,
            cookie: if ipv4 { 0 } else { cookie() },
            takes_batches: true,
            renumbers: false,
            net: socket.net.clone(),
        };
        // Such a route queues packets until IPsec has keys, on a timer that can outlive the namespace.
        // SAFETY: By the invariant.
        if unsafe { bindings::rdma_rs_dst_is_xfrm_queue(dst.as_ptr()) } {
            return Err(EAGAIN);
        }
        route.check();
        Ok(route)
    }

    /// Returns whether the route still holds, and takes note of its device's offloads.
    pub(crate) fn check(&mut self) -> bool {
        // SAFETY: By the invariant. The check reads the namespace, which the lease keeps, and the
        // device, which the helper's RCU section keeps.
        let state = unsafe { bindings::rdma_rs_dst_check(self.dst.as_ptr(), self.cookie) };
        let both = bindings::RDMA_RS_F_GSO_UDP_L4 | bindings::RDMA_RS_F_TSO_MANGLEID;
        self.renumbers = self.ipv4 && state.is_hardware && state.features & both == both;
        self.takes_batches = state.features & bindings::RDMA_RS_F_SG != 0 && state.gso_max_segs > 1;
        state.valid
    }

    /// Whether the next hop's link-layer address is known, so that packets need not wait for it.
    pub(crate) fn is_resolved(&self, destination: [u8; 16]) -> bool {
        // The look-up reads whole words.
        let destination = u128::from_ne_bytes(destination);
        let offset = if self.ipv4 { 12 } else { 0 };
        let rcu = rcu::read_lock();
        if !may_enter_stack() || !self.net.is_open(&rcu) {
            return false;
        }
        // SAFETY: By the invariant, and the protocols have not exited. The address is of the route's
        // family, and the neighbour is counted.
        unsafe {
            let address = (&raw const destination).byte_add(offset).cast();
            let neighbour = bindings::rdma_rs_dst_neigh_lookup(self.dst.as_ptr(), address);
            !neighbour.is_null() && bindings::rdma_rs_neigh_release_was_valid(neighbour)
        }
    }

    /// Hands the datagrams to the IP layer. Returns false if they were dropped, as with interrupts off.
    ///
    /// They count in [`SendSocket::queued`] if they are `charged`.
    pub(crate) fn send(&self, outgoing: Outgoing, socket: &SendSocket, charged: bool) -> bool {
        let rcu = rcu::read_lock();
        let fits = outgoing.ipv4 == self.ipv4 && socket.net.as_ptr() == self.net.as_ptr();
        if !fits || !may_enter_stack() || !self.net.is_open(&rcu) {
            return false;
        }
        let (skb, net) = (outgoing.finish(socket, charged), self.net.as_ptr());
        // SAFETY: By the invariant, and the protocols have not exited. The skb starts with headers of the
        // route's family, and is given away. Whatever queues it takes a reference to the route.
        let result = unsafe {
            bindings::rdma_rs_skb_dst_set_noref(skb.as_ptr(), self.dst.as_ptr());
            match self.ipv4 {
                true => bindings::ip_local_out(net, socket.sock, skb.into_raw()),
                false => bindings::ip6_local_out(net, socket.sock, skb.into_raw()),
            }
        };
        // SAFETY: Any number may be passed.
        unsafe { bindings::rdma_rs_net_xmit_eval(result) == 0 }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The lease keeps the namespace's count of routes.
        unsafe { bindings::dst_release(self.dst.as_ptr()) };
    }
}
