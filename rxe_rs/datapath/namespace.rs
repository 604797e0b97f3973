// SPDX-License-Identifier: GPL-2.0

//! Which device has which address in a network namespace.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::barrier::smp_mb;
use kernel::sync::{rcu, Arc};

use super::demux::{self, Dispatch};
use super::packets::Mark;
use crate::os::net::{Datagrams, Receiver};
use crate::os::rdma::GidEntry;
use crate::os::sync::rcu_list::{RcuList, Reading};
use crate::roce::ip_udp::{Gid, IpUdpHeader, UDP_PORT};
use crate::verbs::device::Device;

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
}

impl Binding {
    fn is_of(&self, device: &Device) -> bool {
        core::ptr::eq(&*self.device, device)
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
    /// Changes after the bindings, so that paths notice.
    generation: Atomic<u32>,
}

impl Namespace {
    pub(crate) fn bind(&self, device: &Arc<Device>, entry: &GidEntry<'_>) -> Result {
        let address = LocalAddress {
            gid: Gid::new(entry.gid),
            ifindex: entry.netdev.ifindex(),
            vlan: entry.vlan,
            index: entry.index,
        };
        let device = device.clone();
        self.bindings.push(Binding { address, device })?;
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
        // Traffic between two devices of one namespace comes in on the loopback interface.
        let mut on_interface = self
            .bindings
            .iter(reading)
            .filter(|binding| ifindex == 0 || binding.address.ifindex == ifindex);
        let Some(binding) = on_interface.clone().find(|binding| {
            destination.is_some_and(|to| to == binding.address.gid || to.is_multicast())
        }) else {
            if let Some(binding) = on_interface.next().filter(|_| ifindex != 0) {
                demux::drop_unaddressed(&binding.device, &datagrams, destination.is_some());
            }
            return;
        };
        datagrams.set_mark(
            Mark {
                vlan: binding.address.vlan,
                local: false,
            }
            .into(),
        );
        demux::deliver(&binding.device, datagrams, Dispatch::Direct);
    }
}
