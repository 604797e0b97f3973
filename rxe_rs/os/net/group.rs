// SPDX-License-Identifier: GPL-2.0

//! Joins IP multicast groups on a network device and on all devices above it.
//!
//! The stack takes a group's packets only on a device that has joined, and packets of a VLAN or a
//! bridge arrive on that upper device. The memberships follow upper devices as they come and go.

use core::ptr::{self, NonNull};

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, Arc, Mutex};

use super::{rtnl_lock, NetDevice, NetdevListener, Netdevs};
use crate::os::bindings;
use crate::os::notifier::Notifier;

/// An IPv6 address, or an IPv4 address mapped into one.
type Address = [u8; 16];

/// The groups, by the lowest device and the address.
///
/// It is locked only under the RTNL lock, which its contents need for all that they do.
type Table = Arc<Mutex<RBTree<(usize, Address), Group>>>;

/// One device's membership, as a counted reference to the IP state that holds it.
///
/// A device gets new IP state when it changes namespace, or after its MTU was too small for IP.
enum Joined {
    Ipv4(NonNull<bindings::in_device>, u32),
    Ipv6(NonNull<bindings::inet6_dev>, bindings::in6_addr),
}

struct Member {
    device: ARef<NetDevice>,
    joined: Joined,
}

impl Member {
    fn join(device: &NetDevice, address: Address) -> Result<Self> {
        let netdev = device.as_ptr();
        // SAFETY: The device is alive, and the RTNL lock keeps its IP state and list of groups.
        let joined = unsafe {
            if let [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, group @ ..] = address {
                let group = u32::from_ne_bytes(group);
                let state = NonNull::new(device.info().ipv4).ok_or(ENODEV)?;
                bindings::ip_mc_inc_group(state.as_ptr(), group);
                // That call does not report a lack of memory, so look for the result.
                let mut entry = (*state.as_ptr()).mc_list;
                while (*NonNull::new(entry).ok_or(ENOMEM)?.as_ptr()).multiaddr != group {
                    entry = bindings::rdma_rs_ip_mc_next(entry);
                }
                bindings::rdma_rs_in_dev_get(netdev);
                Joined::Ipv4(state, group)
            } else if cfg!(CONFIG_IPV6) {
                let mut group = bindings::in6_addr::default();
                group.in6_u.u6_addr8 = address;
                let state = NonNull::new(device.info().ipv6).ok_or(ENODEV)?;
                to_result(bindings::ipv6_dev_mc_inc(netdev, &group))?;
                bindings::rdma_rs_in6_dev_get(netdev);
                Joined::Ipv6(state, group)
            } else {
                return Err(EAFNOSUPPORT);
            }
        };
        let device = device.into();
        Ok(Self { device, joined })
    }

    /// False if the membership has ended with the IP state that held it.
    fn is_current(&self) -> bool {
        match self.joined {
            Joined::Ipv4(state, _) => state.as_ptr() == self.device.info().ipv4,
            Joined::Ipv6(state, _) => state.as_ptr() == self.device.info().ipv6,
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let current = self.is_current();
        // SAFETY: The RTNL lock is held, the state is counted, and current state has the membership.
        unsafe {
            match &self.joined {
                Joined::Ipv4(state, group) => {
                    if current {
                        bindings::__ip_mc_dec_group(
                            state.as_ptr(),
                            *group,
                            bindings::RDMA_RS_GFP_KERNEL,
                        );
                    }
                    bindings::rdma_rs_in_dev_put(state.as_ptr());
                }
                Joined::Ipv6(state, group) => {
                    if cfg!(CONFIG_IPV6) && current {
                        bindings::ipv6_dev_mc_dec(self.device.as_ptr(), group);
                    }
                    bindings::rdma_rs_in6_dev_put(state.as_ptr());
                }
            }
        }
    }
}

struct Group {
    address: Address,
    lower: ARef<NetDevice>,
    /// The namespace that `lower` was in at the first join. The pointer is only compared.
    net: *mut bindings::net,
    users: usize,
    members: KVec<Member>,
}

// SAFETY: Its pointers are used only under the RTNL lock.
unsafe impl Send for Group {}

impl Group {
    /// Makes the members those of `lower` and its upper devices that have IP, except `leaving`.
    fn update(&mut self, leaving: Option<&NetDevice>) -> Result {
        let lower = self.lower.clone();
        self.members.retain(|member| {
            let device = &*member.device;
            // SAFETY: Both devices are counted, and the RTNL lock is held.
            let above = unsafe { bindings::netdev_has_upper_dev(lower.as_ptr(), device.as_ptr()) };
            (above || device == &*lower) && Some(device) != leaving && member.is_current()
        });
        self.join_upwards(&lower, leaving)
    }

    /// The kernel stacks devices at most eight deep, which bounds the recursion.
    fn join_upwards(&mut self, device: &NetDevice, leaving: Option<&NetDevice>) -> Result {
        let info = device.info();
        if info.registered
            && info.net == self.net
            && Some(device) != leaving
            && !self.members.iter().any(|member| &*member.device == device)
        {
            match Member::join(device, self.address) {
                Err(ENODEV) => {}
                member => self.members.push(member?, GFP_KERNEL_ACCOUNT)?,
            }
        }
        let mut cursor = info.uppers;
        loop {
            // SAFETY: The RTNL lock keeps the list and its devices, and the cursor is in that list.
            let upper = unsafe {
                match bindings::netdev_upper_get_next_dev_rcu(device.as_ptr(), &mut cursor) {
                    upper if upper.is_null() => return Ok(()),
                    upper => NetDevice::from_raw(upper),
                }
            };
            self.join_upwards(upper, leaving)?;
        }
    }
}

impl NetdevListener for Table {
    fn event(&self, event: bindings::netdev_cmd, device: &NetDevice) {
        let leaving = match event {
            bindings::NETDEV_UNREGISTER => Some(device),
            bindings::NETDEV_UP | bindings::NETDEV_CHANGEUPPER | bindings::NETDEV_CHANGEMTU => None,
            _ => return,
        };
        for group in self.lock().values_mut() {
            // If memory is short, the next event tries again.
            let _ = group.update(leaving);
        }
    }
}

/// The multicast groups of all devices.
pub(crate) struct MulticastGroups(Table, #[expect(dead_code)] Notifier<Netdevs<Table>>);

impl MulticastGroups {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let table = Arc::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL)?;
        let notifier = Notifier::register(Netdevs(table.clone()))?;
        Ok(Arc::new(Self(table, notifier), GFP_KERNEL)?)
    }

    /// Makes `device` and its upper devices take the group's packets. This sleeps.
    pub(crate) fn join(&self, device: &NetDevice, address: Address) -> Result<GroupMembership> {
        let key = (ptr::from_ref(device).addr(), address);
        let _rtnl = rtnl_lock();
        let mut table = self.0.lock();
        if let Some(group) = table.get_mut(&key) {
            group.users = group.users.saturating_add(1);
        } else {
            let mut group = Group {
                address,
                lower: device.into(),
                net: device.info().net,
                users: 1,
                members: KVec::new(),
            };
            group.update(None)?;
            table.insert(RBTreeNode::new(key, group, GFP_KERNEL_ACCOUNT)?);
        }
        let table = self.0.clone();
        Ok(GroupMembership { table, key })
    }
}

/// One user's share in a group. Dropping it sleeps.
pub(crate) struct GroupMembership {
    table: Table,
    key: (usize, Address),
}

impl Drop for GroupMembership {
    fn drop(&mut self) {
        let _rtnl = rtnl_lock();
        let mut table = self.table.lock();
        match table.get_mut(&self.key) {
            Some(group) if group.users > 1 => group.users = group.users.saturating_sub(1),
            _ => drop(table.remove(&self.key)),
        }
    }
}
