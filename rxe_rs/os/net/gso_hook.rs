// SPDX-License-Identifier: GPL-2.0

//! A netfilter hook that lets UDP GSO batches reach a tunnel socket whole.
//!
//! Over virtual devices such as veth, a sender's batch arrives as one skb. `udp_unexpected_gso()`
//! has it split before a tunnel socket sees it, unless it is marked as meant for a tunnel. The hook
//! sets that mark at local input, so after routing and the firewall.

use kernel::error::to_result;
use kernel::prelude::*;

use crate::os::bindings;

/// Flags that a plain UDP batch may have. An IPv4 sender sets the last two to keep the ID fixed.
const HARMLESS_GSO_FLAGS: i32 =
    bindings::SKB_GSO_DODGY | bindings::SKB_GSO_TCP_FIXEDID | bindings::SKB_GSO_TCP_FIXEDID_INNER;

/// The hook for one address family and port. Dropping it sleeps.
///
/// # Invariants
///
/// `ops` is registered in `net`, which is alive.
pub(super) struct GsoHook {
    net: *mut bindings::net,
    ops: KBox<bindings::nf_hook_ops>,
}

impl GsoHook {
    /// Returns `None` if the kernel has no netfilter. Batches then arrive split.
    ///
    /// # Safety
    ///
    /// `net` must stay alive until the result is dropped.
    pub(super) unsafe fn register(
        net: *mut bindings::net,
        ipv4: bool,
        port: u16,
    ) -> Result<Option<Self>> {
        let family = if ipv4 {
            bindings::NFPROTO_IPV4
        } else {
            bindings::NFPROTO_IPV6
        };
        let ops = bindings::nf_hook_ops {
            hook: Some(Self::on_input),
            priv_: core::ptr::without_provenance_mut(port.into()),
            pf: family as u8,
            hooknum: bindings::NF_INET_LOCAL_IN,
            // Last, because the other hooks may still change the port.
            priority: c_int::MAX,
            ..Default::default()
        };
        let ops = KBox::new(ops, GFP_KERNEL)?;
        // SAFETY: `net` is alive, and the box is neither changed nor freed while it is registered.
        match to_result(unsafe { bindings::rdma_rs_nf_register_net_hook(net, &*ops) }) {
            Err(EOPNOTSUPP) => Ok(None),
            result => result.map(|()| Some(Self { net, ops })),
        }
    }

    /// # Safety
    ///
    /// Must be called by netfilter, as the hook that `register` made.
    unsafe extern "C" fn on_input(
        port: *mut c_void,
        skb: *mut bindings::sk_buff,
        _: *const bindings::nf_hook_state,
    ) -> c_uint {
        // SAFETY: At local input the skb is ours to change, and its data starts with an IP header
        // that is in its head. `skb_copy_bits` checks its range, and uncloning makes the shared
        // info private, though it may move it.
        unsafe {
            let info = bindings::rdma_rs_skb_info(skb);
            if (*info.shared).gso_type as i32 & !HARMLESS_GSO_FLAGS != bindings::SKB_GSO_UDP_L4 {
                return bindings::NF_ACCEPT;
            }
            let ip = (*skb).data;
            let protocol = *ip.add(if *ip >> 4 == 4 { 9 } else { 6 });
            let mut ports = [0u16; 2];
            if protocol == bindings::IPPROTO_UDP as u8
                && bindings::skb_copy_bits(skb, info.transport_offset, (&raw mut ports).cast(), 4)
                    == 0
                && usize::from(u16::from_be(ports[1])) == port.addr()
                && bindings::rdma_rs_skb_unclone(skb, bindings::RDMA_RS_GFP_ATOMIC) == 0
            {
                (*bindings::rdma_rs_skb_info(skb).shared).gso_type |=
                    bindings::SKB_GSO_UDP_TUNNEL as u32;
            }
        }
        bindings::NF_ACCEPT
    }
}

impl Drop for GsoHook {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The grace period ends all calls of the hook.
        unsafe {
            bindings::rdma_rs_nf_unregister_net_hook(self.net, &*self.ops);
            bindings::synchronize_net();
        }
    }
}
