// SPDX-License-Identifier: GPL-2.0

//! Finds the device that a received packet is for, among those of one network namespace.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::barrier::smp_mb;
use kernel::sync::{rcu, Arc};

use super::demux::{self, Dispatch};
use super::device::Device;
use super::packets;
use super::Stats;
use crate::os::net::{Datagrams, Mark, Receiver};
use crate::os::rdma::GidEntry;
use crate::os::sync::rcu_list::{RcuList, Reading};
use crate::roce::counter::Counter;
use crate::roce::ip_udp::{Gid, IpUdpHeader, UDP_PORT};

/// An entry of a device's GID table.
#[derive(Clone, Copy)]
pub(super) struct LocalAddress {
    pub(super) gid: Gid,
    pub(super) ifindex: i32,
    pub(super) vlan: Option<u16>,
    index: u16,
}

struct Binding {
    address: LocalAddress,
    device: Arc<Device>,
    /// The interface is the one that the device was added on, not one above it.
    own: bool,
    /// The interface gets copies of the multicast frames of the one below, as a macvlan does.
    copies: bool,
}

impl Binding {
    fn is_of(&self, device: &Device) -> bool {
        core::ptr::eq(&*self.device, device)
    }

    fn shares_link_with(&self, other: &Self) -> bool {
        self.is_of(&other.device) && self.address.vlan == other.address.vlan
    }
}

/// The GID tables of all devices in one namespace.
///
/// Packets find their device by destination address and ingress interface. So whatever the core
/// gives a GID, such as a VLAN or a bridge above the device's own interface, is served.
#[pin_data]
pub(crate) struct Namespace {
    #[pin]
    bindings: RcuList<Binding>,
    /// Incremented after each change of `bindings`, so that cached paths are resolved again.
    generation: Atomic<u32>,
}

impl Namespace {
    pub(crate) fn bind(&self, device: &Arc<Device>, entry: &GidEntry<'_>, own: bool) -> Result {
        let address = LocalAddress {
            gid: Gid::new(entry.gid),
            ifindex: entry.netdev.ifindex(),
            vlan: entry.vlan,
            index: entry.index,
        };
        let binding = Binding {
            address,
            device: device.clone(),
            own,
            copies: !own && !entry.netdev.is_vlan_or_master(),
        };
        self.bindings.insert(binding, |_| false)?;
        self.generation.fetch_add(1, Full);
        Ok(())
    }

    /// Removes one entry of `device`, or all, and waits for the packets that have found them.
    pub(crate) fn unbind(&self, device: &Device, index: Option<u16>) {
        self.bindings.retain(|binding| {
            !binding.is_of(device) || index.is_some_and(|index| index != binding.address.index)
        });
        self.generation.fetch_add(1, Full);
    }

    pub(super) fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    /// Entry `index` of `device`, and the entry for `destination` if that is the device's own too.
    pub(super) fn endpoints(
        &self,
        device: &Device,
        index: u16,
        destination: Gid,
    ) -> Option<(LocalAddress, Option<LocalAddress>)> {
        // The result must be no older than the generation that the caller has read.
        smp_mb(Full);
        let guard = &rcu::read_lock();
        let own = || {
            self.bindings
                .iter(guard.into())
                .filter(|binding| binding.is_of(device))
                .map(|binding| binding.address)
        };
        let source = own().find(|address| address.index == index)?;
        // A link-local address can be on several interfaces; the source's own comes first.
        let local = own()
            .filter(|address| address.gid == destination)
            .min_by_key(|address| address.ifindex != source.ifindex);
        Some((source, local))
    }

    /// The entry that takes a packet to `to` from the interface `ifindex`, or 0 for loopback.
    fn find<'a>(&'a self, ifindex: i32, to: Gid, reading: Reading<'a>) -> Option<&'a Binding> {
        let all = || self.bindings.iter(reading);
        // Traffic between two devices of one namespace comes in on the loopback interface.
        let here = || all().filter(|binding| ifindex == 0 || binding.address.ifindex == ifindex);
        let matching = || here().filter(|binding| binding.address.gid == to || to.is_multicast());
        // A device on the interface itself comes before one on an interface below.
        let found = matching().find(|binding| binding.own);
        found.or_else(|| matching().next()).or_else(|| {
            // By default any interface answers ARP for the addresses of the others.
            all().find(|binding| {
                binding.address.gid == to && here().any(|other| other.shares_link_with(binding))
            })
        })
    }

    /// Whether the device takes a multicast frame from another interface than that of `binding`.
    ///
    /// An interface and its macvlans each get a copy. The one that counts has an address of the
    /// group's IP version, since reverse path filtering drops the others.
    fn is_spare_copy(&self, binding: &Binding, group: Gid, reading: Reading<'_>) -> bool {
        self.bindings
            .iter(reading)
            .filter(|other| other.shares_link_with(binding))
            .filter(|other| other.address.gid.is_ipv4() == group.is_ipv4())
            .min_by_key(|other| other.copies)
            .is_some_and(|chosen| {
                chosen.address.ifindex != binding.address.ifindex
                    && (chosen.copies || binding.copies)
            })
    }
}

impl Receiver for Namespace {
    const PORT: u16 = UDP_PORT;

    fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { bindings <- RcuList::new(), generation: Atomic::new(0) }),
            GFP_KERNEL,
        )
    }

    fn receive(&self, ifindex: i32, mut datagrams: Datagrams, reading: Reading<'_>) {
        let destination =
            IpUdpHeader::parse(datagrams.headers()).map(|ip_udp| ip_udp.destination());
        let found = destination.and_then(|to| Some((to, self.find(ifindex, to, reading)?)));
        let Some((to, binding)) = found else {
            let mut all = self.bindings.iter(reading);
            if let Some(binding) = all.find(|binding| binding.address.ifindex == ifindex) {
                // They came in on this device's interface, but not to one of its addresses.
                let counter = destination.map_or(Counter::DropMalformed, |_| Counter::DropRefused);
                Stats::of_device(&binding.device).count(counter, packets::count(&datagrams));
            }
            return;
        };
        if to.is_multicast()
            && !datagrams.is_looped_back()
            && self.is_spare_copy(binding, to, reading)
        {
            return;
        }
        datagrams.set_mark(Mark {
            vlan: binding.address.vlan,
            local: false,
        });
        demux::deliver(&binding.device, datagrams, Dispatch::Direct);
    }
}
