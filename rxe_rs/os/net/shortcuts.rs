// SPDX-License-Identifier: GPL-2.0

//! Netfilter hooks that shorten a datagram's way to a tunnel.

use kernel::error::to_result;
use kernel::prelude::*;

use super::super::bindings;
use super::Receiver;

/// The hooks for one tunnel socket. Dropping them sleeps.
///
/// # Invariants
///
/// Each of `hooks` is registered in `net`, which is alive. `routes` is null or came from
/// `rdma_rs_input_routes_alloc`, and only these hooks use it.
pub(super) struct Shortcuts {
    net: *mut bindings::net,
    hooks: [Option<KBox<bindings::nf_hook_ops>>; 2],
    routes: *mut bindings::rdma_rs_input_routes,
}

impl Shortcuts {
    /// # Safety
    ///
    /// `net` must stay alive until the result is dropped.
    pub(super) unsafe fn open<R: Receiver>(net: *mut bindings::net, ipv4: bool) -> Result<Self> {
        let mut this = Self {
            net,
            hooks: [None, None],
            routes: core::ptr::null_mut(),
        };
        let register = |point, hook, data: *mut c_void| -> Result<_> {
            let family = if ipv4 {
                bindings::NFPROTO_IPV4
            } else {
                bindings::NFPROTO_IPV6
            };
            let ops = bindings::nf_hook_ops {
                hook,
                priv_: data,
                pf: family as u8,
                hooknum: point,
                // After all of a lower priority, which may still change the packet.
                priority: c_int::MAX,
                ..Default::default()
            };
            let mut ops = KBox::new(ops, GFP_KERNEL)?;
            // SAFETY: `net` is alive, and the box is neither touched nor freed while it is
            // registered. Each hook below goes to the point that it requires.
            to_result(unsafe { bindings::nf_register_net_hook(net, &raw mut *ops) })?;
            Ok(Some(ops))
        };
        this.hooks[0] = register(
            bindings::NF_INET_LOCAL_IN,
            Some(keep_batch_whole::<R>),
            core::ptr::null_mut(),
        )?;
        if ipv4 {
            // SAFETY: It may be called wherever sleeping is allowed.
            this.routes = unsafe { bindings::rdma_rs_input_routes_alloc() };
            if this.routes.is_null() {
                return Err(ENOMEM);
            }
            this.hooks[1] = register(
                bindings::NF_INET_PRE_ROUTING,
                Some(reuse_route::<R>),
                this.routes.cast(),
            )?;
        }
        Ok(this)
    }
}

impl Drop for Shortcuts {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The grace period ends all calls of the hooks.
        unsafe {
            for hook in self.hooks.iter_mut().flatten() {
                bindings::nf_unregister_net_hook(self.net, &raw mut **hook);
            }
            bindings::synchronize_net();
            if !self.routes.is_null() {
                bindings::rdma_rs_input_routes_free(self.routes);
            }
        }
    }
}

/// See `rdma_rs_udp_tunnel_expect_batch`.
///
/// # Safety
///
/// Must be called by netfilter at the local input hook.
unsafe extern "C" fn keep_batch_whole<R: Receiver>(
    _: *mut c_void,
    skb: *mut bindings::sk_buff,
    _: *const bindings::nf_hook_state,
) -> c_uint {
    // SAFETY: At this hook the skb is ours to change, and its IP header has been checked.
    unsafe { bindings::rdma_rs_udp_tunnel_expect_batch(skb, R::PORT) };
    bindings::NF_ACCEPT
}

/// # Safety
///
/// Must be called by netfilter before IPv4 routing, with the `routes` of that namespace.
unsafe extern "C" fn reuse_route<R: Receiver>(
    routes: *mut c_void,
    skb: *mut bindings::sk_buff,
    _: *const bindings::nf_hook_state,
) -> c_uint {
    // SAFETY: As above. The RCU read lock is held until the skb has been delivered or queued.
    unsafe { bindings::rdma_rs_input_routes_apply(routes.cast(), skb, R::PORT) };
    bindings::NF_ACCEPT
}
