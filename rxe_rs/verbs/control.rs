// SPDX-License-Identifier: GPL-2.0

//! The generic netlink family through which `rxectl` reaches the module, and what its sessions and
//! rules mean for a device's verbs.

use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::{new_mutex, Arc, Mutex};

use super::Link;
use crate::control::abi::{self, Command, Rule, Verb};
use crate::datapath::{Device, Outage};
use crate::os::net::{self, Rejection, Service, SocketId};
use crate::os::rdma::types::DeviceEvent;
use crate::os::refusal::ensure;
use crate::roce::number::Qpn;
use crate::session::{Caller, Control, Devices, Session};

static_assert!(abi::ATTRIBUTE == net::ATTRIBUTE);

#[derive(Default)]
struct DeviceList {
    devices: KVec<Arc<Device>>,
    /// Whether each of them counts the machine's rules in [`Device::injecting`].
    has_rules: bool,
}

impl DeviceList {
    fn set_has_rules(&mut self, has_rules: bool) {
        if core::mem::replace(&mut self.has_rules, has_rules) != has_rules {
            let change = if has_rules { 1 } else { u32::MAX };
            for device in &self.devices {
                device.injecting.add(change, Relaxed);
            }
        }
    }
}

impl Devices for DeviceList {
    fn raise_now(&self, rule: &Rule) -> u64 {
        let raised = self.devices.iter().filter_map(|it| it.raise_now(rule));
        raised.count() as u64
    }

    fn restore(&self) {
        for device in self.devices.iter().filter(|device| device.restore()) {
            device.handle.dispatch(DeviceEvent::PortActive);
        }
    }
}

/// Serves the control interface.
#[pin_data]
pub(crate) struct ControlService {
    pub(super) control: Arc<Control>,
    /// The lock also serialises the commands.
    #[pin]
    devices: Mutex<DeviceList>,
}

impl ControlService {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let control = Control::new()?;
        let this = pin_init!(Self {
            control,
            devices <- new_mutex!(DeviceList::default()),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(super) fn add(&self, device: &Arc<Device>) -> Result {
        let mut list = self.devices.lock();
        list.devices.push(device.clone(), GFP_KERNEL)?;
        device.injecting.add(list.has_rules.into(), Relaxed);
        Ok(())
    }

    pub(super) fn remove(&self, device: &Arc<Device>) {
        let devices = &mut self.devices.lock().devices;
        devices.retain(|other| !Arc::ptr_eq(other, device));
    }
}

impl Service for ControlService {
    const NAME: &'static str = abi::FAMILY;
    const VERSION: u8 = abi::VERSION;
    const COMMANDS: u8 = Command::ALL.len() as u8;

    fn serve(&self, from: (SocketId, u8), request: &[u8]) -> Result<Option<KVVec<u64>>, Rejection> {
        let mut list = self.devices.lock();
        let result = self.control.execute(from, request, &*list);
        list.set_has_rules(self.control.machine.have(u64::MAX));
        result
    }

    fn release(&self, socket: SocketId) {
        if self.control.has_session(socket) {
            let _commands = self.devices.lock();
            self.control.close(socket);
        }
    }
}

impl Device {
    /// Lets the rules fail a verb on `qp` or another object, which has `session`.
    pub(super) fn call(
        &self,
        verb: Verb,
        session: Option<Arc<Session>>,
        qp: Option<Qpn>,
    ) -> Result<Caller> {
        let is_alive = !self.has_outage(Outage::Fatal);
        ensure(is_alive, EIO, "an injection rule has failed the device")?;
        let place = (self.index(), qp.map(|qp| qp.get().into()));
        self.control.caller(session, verb, place)
    }
}

impl Link {
    /// Lets the rules fail a verb that makes an object. A kernel caller is in no session.
    pub(super) fn call(&self, verb: Verb, for_process: bool) -> Result<Caller> {
        let session = for_process.then(|| self.device.control.current());
        self.device.call(verb, session.flatten(), None)
    }
}
