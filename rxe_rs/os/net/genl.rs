// SPDX-License-Identifier: GPL-2.0

//! A generic netlink family for administrators, whose messages have one binary attribute.

use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

use super::skb::Skb;
use crate::os::bindings::{self, genl_info};
use crate::os::notifier::{ChainFn, Listener, Notifier};

/// The type of the attribute.
pub(crate) const ATTRIBUTE: u16 = 1;

/// Names a netlink socket. Once that is being closed, a new one may take the name, even shortly
/// before [`Service::release`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SocketId {
    net: usize,
    port: u32,
}

/// An error, and its text for the extended ACK.
pub(crate) struct Rejection(pub(crate) Error, pub(crate) &'static str);

impl<E: Into<Error>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self(error.into(), "")
    }
}

/// Serves a family. Its methods may sleep, and may overlap.
pub(crate) trait Service: Send + Sync + 'static {
    const NAME: &'static str;
    /// Requests with another are refused.
    const VERSION: u8;
    /// The commands count from zero.
    const COMMANDS: u8;

    /// Called in the sender's context, if that has `CAP_NET_ADMIN`. Returns the reply, if any.
    fn serve(&self, from: (SocketId, u8), request: &[u8]) -> Result<Option<KVVec<u64>>, Rejection>;

    /// A generic netlink socket has been closed, which need not have sent anything.
    fn release(&self, socket: SocketId);
}

struct Releases<S>(Arc<S>);

impl<S: Service> Listener for Releases<S> {
    const REGISTER: ChainFn = bindings::netlink_register_notifier;
    const UNREGISTER: ChainFn = bindings::netlink_unregister_notifier;

    unsafe fn notify(&self, event: c_ulong, data: *mut c_void) -> Result {
        // SAFETY: The chain passes this with each event.
        let closed = unsafe { &*data.cast::<bindings::netlink_notify>() };
        if event == bindings::NETLINK_URELEASE as c_ulong
            && closed.protocol == bindings::NETLINK_GENERIC as c_int
        {
            self.0.release(SocketId {
                net: closed.net.addr(),
                port: closed.portid,
            });
        }
        Ok(())
    }
}

struct Registered<S> {
    family: Opaque<bindings::genl_family>,
    ops: KVec<bindings::genl_small_ops>,
    policy: KVec<bindings::nla_policy>,
    service: Arc<S>,
}

/// A registered `struct genl_family`. Dropping it waits for the requests in progress.
///
/// # Invariants
///
/// The family is registered.
pub(crate) struct Family<S: Service> {
    registered: Pin<KBox<Registered<S>>>,
    _releases: Notifier<Releases<S>>,
}

// SAFETY: The C structs are constant or under netlink's locks, and `S` is `Send` and `Sync`.
unsafe impl<S: Service> Send for Family<S> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<S: Service> Sync for Family<S> {}

impl<S: Service> Family<S> {
    pub(crate) fn new(module: &'static ThisModule, service: Arc<S>) -> Result<Self> {
        const { assert!(S::NAME.len() < bindings::GENL_NAMSIZ as usize) };
        let releases = Notifier::register(Releases(service.clone()))?;
        let (mut ops, mut policy) = (KVec::new(), KVec::new());
        for cmd in 0..S::COMMANDS {
            let op = bindings::genl_small_ops {
                doit: Some(Self::doit),
                cmd,
                flags: bindings::GENL_ADMIN_PERM as u8,
                ..Default::default()
            };
            ops.push(op, GFP_KERNEL)?;
        }
        for kind in [bindings::NLA_UNSPEC, bindings::NLA_BINARY] {
            let entry = bindings::nla_policy {
                type_: kind as u8,
                ..Default::default()
            };
            policy.push(entry, GFP_KERNEL)?;
        }
        let registered = Registered {
            family: Opaque::new(Default::default()),
            ops,
            policy,
            service,
        };
        let registered = KBox::pin(registered, GFP_KERNEL)?;
        // SAFETY: The family is ours alone so far. It and its arrays stay in place until `drop` has
        // unregistered it.
        to_result(unsafe {
            let family = &mut *registered.family.get();
            for (to, from) in family.name.iter_mut().zip(S::NAME.bytes()) {
                *to = from;
            }
            (family.version, family.maxattr) = (S::VERSION.into(), ATTRIBUTE.into());
            (family.small_ops, family.n_small_ops) = (registered.ops.as_ptr(), S::COMMANDS);
            (family.policy, family.module) = (registered.policy.as_ptr(), module.as_ptr().cast());
            family.set_netnsok(1);
            family.set_parallel_ops(1);
            bindings::genl_register_family(registered.family.get())
        })?;
        // INVARIANT: Just registered.
        Ok(Self {
            registered,
            _releases: releases,
        })
    }

    /// # Safety
    ///
    /// Must be called by generic netlink, for a request to a family that `new` has registered.
    unsafe extern "C" fn doit(_: *mut bindings::sk_buff, info: *mut genl_info) -> c_int {
        // SAFETY: By the requirement above, `info` is valid, its family is in a `Registered`, and
        // its attributes go up to `ATTRIBUTE` and lie in the request, which nothing changes.
        let (service, header, socket, request) = unsafe {
            let family = Opaque::cast_from((*info).family);
            let this = &*kernel::container_of!(family, Registered<S>, family);
            let socket = SocketId {
                net: bindings::rdma_rs_genl_info_net(info).addr(),
                port: (*info).snd_portid,
            };
            let attribute = *(*info).attrs.add(ATTRIBUTE.into());
            let request: &[u8] = match attribute.is_null() {
                true => &[],
                false => core::slice::from_raw_parts(
                    bindings::rdma_rs_nla_data(attribute).cast(),
                    bindings::rdma_rs_nla_len(attribute).into(),
                ),
            };
            (&this.service, &*(*info).genlhdr, socket, request)
        };
        let served = match header.version == S::VERSION {
            true => service.serve((socket, header.cmd), request),
            false => Err(Rejection(
                EINVAL,
                "the tool and the module differ in version",
            )),
        };
        // SAFETY: `info` is still valid. The helper reads that many bytes of the text at most.
        let result = unsafe {
            match served {
                Ok(words) => words.map_or(Ok(()), |it| reply(info, header.cmd, it.as_bytes())),
                Err(Rejection(error, "")) => Err(error),
                Err(Rejection(error, text)) => {
                    let len = text.len().min(bindings::RDMA_RS_GENL_MAX_MESSAGE as usize);
                    bindings::rdma_rs_genl_set_message(info, text.as_ptr(), len as c_int);
                    Err(error)
                }
            }
        };
        result.map_or_else(Error::to_errno, |()| 0)
    }
}

/// # Safety
///
/// `info` must be that of a request in progress.
unsafe fn reply(info: *mut genl_info, command: u8, payload: &[u8]) -> Result {
    let len = c_int::from(u16::try_from(payload.len())?);
    // SAFETY: By the requirement above. The message is new, and sending it gives it up.
    unsafe {
        let size = bindings::rdma_rs_nla_total_size(len);
        u16::try_from(size)?;
        let message = bindings::rdma_rs_genlmsg_new(size as usize, bindings::RDMA_RS_GFP_KERNEL);
        let message = Skb::from_raw(NonNull::new(message).ok_or(ENOMEM)?);
        let skb = message.as_ptr();
        let header = bindings::rdma_rs_genlmsg_put_reply(skb, info, (*info).family, command);
        let header = NonNull::new(header).ok_or(ENOMEM)?;
        let data = payload.as_ptr().cast();
        to_result(bindings::nla_put(skb, ATTRIBUTE.into(), len, data))?;
        bindings::rdma_rs_genlmsg_end(skb, header.as_ptr());
        to_result(bindings::rdma_rs_genlmsg_reply(message.into_raw(), info))
    }
}

impl<S: Service> Drop for Family<S> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::genl_unregister_family(self.registered.family.get()) };
    }
}
