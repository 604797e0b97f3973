// SPDX-License-Identifier: GPL-2.0

//! Receives on one UDP port, with an IPv4 and an IPv6 tunnel socket in each network namespace that
//! has a device.

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};

use super::gso_hook::GsoHook;
use super::lease::Leases;
use super::{rtnl_lock, Datagrams, Net, NetDevice, NetdevListener, Netdevs};
use crate::os::bindings;
use crate::os::notifier::Notifier;
use crate::os::sync::rcu_list::Reading;

/// Takes the datagrams that reach one namespace's port.
pub(crate) trait Receiver: Sized + Send + Sync + 'static {
    const PORT: u16;

    fn new() -> Result<Arc<Self>>;

    /// Called in softirq context. `ifindex` is the device they came in on, or 0 for loopback.
    fn receive(&self, ifindex: i32, datagrams: Datagrams, reading: Reading<'_>);
}

/// An open tunnel socket of one address family.
///
/// # Invariants
///
/// It owns the socket, whose user data points to the receiver. `net` is alive: [`Members`] drops
/// every listener before its namespace can end.
struct Listening<R> {
    net: *mut bindings::net,
    socket: *mut bindings::sock,
    gso_hook: Option<GsoHook>,
    receiver: Arc<R>,
}

// SAFETY: Sockets and hooks may be released from any thread.
unsafe impl<R: Send + Sync> Send for Listening<R> {}
// SAFETY: A shared reference only lets the socket be counted, and the receiver be shared.
unsafe impl<R: Send + Sync> Sync for Listening<R> {}

impl<R: Receiver> Listening<R> {
    /// # Safety
    ///
    /// `net` must stay alive until the result is dropped.
    unsafe fn open(net: *mut bindings::net, ipv4: bool, receiver: &Arc<R>) -> Result<Self> {
        let family = match ipv4 {
            true => bindings::AF_INET,
            // SAFETY: The helper only reads a module parameter.
            false if unsafe { bindings::rdma_rs_ipv6_mod_enabled() } => bindings::AF_INET6,
            false => return Err(EAFNOSUPPORT),
        };
        let data = Arc::as_ptr(receiver).cast_mut().cast();
        let mut socket = core::ptr::null_mut();
        // SAFETY: `net` is alive. The receiver is kept until no callback can be running.
        let socket = unsafe {
            to_result(bindings::rdma_rs_udp_sock_create(
                net,
                family as u8,
                R::PORT,
                &mut socket,
            ))?;
            bindings::rdma_rs_setup_udp_tunnel_sock(socket, data, Some(Self::on_receive))
        };
        // INVARIANT: By the above and the caller's promise.
        let mut listening = Self {
            net,
            socket,
            gso_hook: None,
            receiver: receiver.clone(),
        };
        // SAFETY: By the caller's promise, since the hook is dropped with the result.
        listening.gso_hook = unsafe { GsoHook::register(net, ipv4, R::PORT) }?;
        Ok(listening)
    }

    /// # Safety
    ///
    /// Must be called by UDP, as the `encap_rcv` of a socket that `open` made.
    unsafe extern "C" fn on_receive(
        sock: *mut bindings::sock,
        skb: *mut bindings::sk_buff,
    ) -> c_int {
        // The members of a reassembled datagram keep IPsec states, which must not outlive their
        // namespace.
        // SAFETY: UDP hands over the skb, unshared.
        unsafe {
            if bindings::rdma_rs_skb_has_frag_list(skb) && bindings::rdma_rs_skb_linearize(skb) != 0
            {
                bindings::rdma_rs_dev_consume_skb_any(skb);
                return 0;
            }
        }
        // SAFETY: UDP hands over the skb with its headers pulled into the linear part, and local
        // delivery has copied any zero-copy fragments. It holds the RCU read lock, which keeps the
        // receiver alive if the user data is still set.
        let ((datagrams, ifindex), receiver, reading) = unsafe {
            (
                Datagrams::from_udp(skb),
                bindings::rdma_rs_rcu_dereference_sk_user_data(sock)
                    .cast::<R>()
                    .as_ref(),
                Reading::assume(),
            )
        };
        if let Some(receiver) = receiver {
            receiver.receive(ifindex, datagrams, reading);
        }
        0
    }
}

impl<R> Drop for Listening<R> {
    fn drop(&mut self) {
        // Remove the hook first: the next socket to bind the port may not accept GSO batches.
        drop(self.gso_hook.take());
        // SAFETY: By the invariant. Releasing the socket clears its user data, and the grace period
        // ends all callbacks and senders that saw it set.
        unsafe {
            bindings::udp_tunnel_sock_release(self.socket);
            bindings::synchronize_net();
        }
    }
}

struct Tunnel<R> {
    ipv4: Listening<R>,
    _ipv6: Option<Listening<R>>,
}

/// Tells a member from an earlier one of the same device, which has left and come back.
static NEXT_ID: Atomic<u64> = Atomic::new(0);

struct Member<R> {
    id: u64,
    device: ARef<NetDevice>,
    tunnel: Arc<Tunnel<R>>,
}

/// The devices that keep tunnels open.
///
/// # Invariants
///
/// Each member's device is registered in its tunnel's namespace, and only members refer to
/// tunnels. A namespace gives up all its devices before it ends, so it outlives its tunnel.
type Members<R> = KVec<Member<R>>;

impl<R: Receiver> NetdevListener for Arc<Mutex<Members<R>>> {
    fn event(&self, event: bindings::netdev_cmd, device: &NetDevice) {
        match event {
            // Also sent when a device moves to another namespace.
            bindings::NETDEV_UNREGISTER => self.lock().retain(|member| *member.device != *device),
            // The MAC address may also have changed while there was no link.
            bindings::NETDEV_CHANGEADDR | bindings::NETDEV_UP | bindings::NETDEV_CHANGE => {
                announce(self, device)
            }
            _ => {}
        }
    }
}

/// Tells the neighbours the MAC address of `device`, if that is a member's or above one.
///
/// By default the stack does not, and a neighbour takes 8 seconds or more to give up an old
/// address. TCP outlasts that, but a QP's retries do not. Only a [`NetdevListener`] may call this.
fn announce<R>(members: &Mutex<Members<R>>, device: &NetDevice) {
    let is_served = |member: &Member<R>| {
        // SAFETY: Both devices are alive, and a listener runs under the RTNL lock.
        let above =
            unsafe { bindings::netdev_has_upper_dev(member.device.as_ptr(), device.as_ptr()) };
        (above || *member.device == *device) && member.device.shares_namespace_with(device)
    };
    if device.is_active() && members.lock().iter().any(is_served) {
        // SAFETY: As above. It calls the listeners again, but `members` is unlocked by now.
        unsafe { bindings::__netdev_notify_peers(device.as_ptr()) };
    }
}

/// The tunnels of all namespaces.
pub(crate) struct Tunnels<R: Receiver> {
    members: Arc<Mutex<Members<R>>>,
    _notifier: Notifier<Netdevs<Arc<Mutex<Members<R>>>>>,
    _leases: Leases,
}

impl<R: Receiver> Tunnels<R> {
    pub(crate) fn new() -> Result<Self> {
        let members = Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?;
        Ok(Self {
            _leases: Leases::new()?,
            _notifier: Notifier::register(Netdevs(members.clone()))?,
            members,
        })
    }

    /// Keeps the tunnel of `device`'s namespace open until the membership is dropped or the device
    /// leaves the namespace. Also returns the namespace and its receiver.
    ///
    /// Fails with `EEXIST` if the device is a member already.
    pub(crate) fn join(&self, device: &NetDevice) -> Result<(Membership<R>, Net, Arc<R>)> {
        let _rtnl = rtnl_lock();
        let info = device.info();
        if !info.registered {
            return Err(ENODEV);
        }
        let mut members = self.members.lock();
        if members.iter().any(|member| *member.device == *device) {
            return Err(EEXIST);
        }
        let mut tunnels = members.iter().map(|member| &member.tunnel);
        let tunnel = match tunnels.find(|tunnel| tunnel.ipv4.net == info.net) {
            Some(tunnel) => tunnel.clone(),
            None => {
                let receiver = R::new()?;
                // SAFETY: The RTNL lock keeps the device in its namespace until the tunnel is
                // dropped or is a member's, and from then on the invariant of `Members` holds.
                let open = |ipv4| unsafe { Listening::open(info.net, ipv4, &receiver) };
                let tunnel = Tunnel {
                    ipv4: open(true)?,
                    _ipv6: match open(false) {
                        Err(EAFNOSUPPORT) => None,
                        result => Some(result?),
                    },
                };
                Arc::new(tunnel, GFP_KERNEL)?
            }
        };
        // SAFETY: `self` has the `Leases`, and the RTNL lock keeps the device registered in its
        // namespace. By the invariant of `Listening`, that outlives the socket's user data.
        let net = unsafe { Net::hold(info.net, tunnel.ipv4.socket) };
        let receiver = tunnel.ipv4.receiver.clone();
        let (id, device) = (NEXT_ID.fetch_add(1, Relaxed), device.into());
        let member = Member { id, device, tunnel };
        members.push(member, GFP_KERNEL)?;
        let membership = Membership {
            members: self.members.clone(),
            id,
        };
        Ok((membership, net, receiver))
    }
}

impl<R: Receiver> Drop for Tunnels<R> {
    fn drop(&mut self) {
        // Without the notifier, the invariant of `Members` could not be kept.
        self.members.lock().clear();
    }
}

/// A device's claim on its namespace's tunnel. Dropping it sleeps.
pub(crate) struct Membership<R> {
    members: Arc<Mutex<Members<R>>>,
    id: u64,
}

impl<R> Drop for Membership<R> {
    fn drop(&mut self) {
        self.members.lock().retain(|member| member.id != self.id);
    }
}
