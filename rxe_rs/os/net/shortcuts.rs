// SPDX-License-Identifier: GPL-2.0

//! Netfilter hooks that shorten a datagram's way to a tunnel.

use kernel::error::to_result;
use kernel::prelude::*;

use super::super::bindings;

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
    pub(super) unsafe fn open(net: *mut bindings::net, ipv4: bool, port: u16) -> Result<Self> {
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
            // registered. Each hook below gets the point and the data that it requires.
            to_result(unsafe { bindings::nf_register_net_hook(net, &raw mut *ops) })?;
            Ok(Some(ops))
        };
        this.hooks[0] = register(
            bindings::NF_INET_LOCAL_IN,
            Some(bindings::rdma_rs_udp_tunnel_expect_batch),
            core::ptr::without_provenance_mut(port.into()),
        )?;
        if ipv4 {
            // SAFETY: It may be called wherever sleeping is allowed.
            this.routes = unsafe { bindings::rdma_rs_input_routes_alloc(port) };
            if this.routes.is_null() {
                return Err(ENOMEM);
            }
            this.hooks[1] = register(
                bindings::NF_INET_PRE_ROUTING,
                Some(bindings::rdma_rs_input_routes_hook),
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
