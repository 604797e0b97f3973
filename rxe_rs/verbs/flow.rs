// SPDX-License-Identifier: GPL-2.0

//! The verbs on flow steering rules, which select the frames that a raw packet QP receives.

use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};

use super::limits::MAX_FLOWS;
use super::qp_kind::Qp;
use super::Link;
use crate::control::abi::Verb;
use crate::datapath::raw::{Port, Rule};
use crate::datapath::Device;
use crate::memory::{Quota, Share};
use crate::os::net::{NetDevice, Tap};
use crate::os::rdma::types::{FlowFlags, FlowType};
use crate::os::rdma::{FlowInit, FlowOps, FlowSpec};
use crate::os::refusal::{refuse, OrRefuse};
use crate::roce::frame::{Field, Layer, Pattern};

/// The default rules come after those of any priority that a program can name.
const DEFAULT_PRIORITY: u32 = 1 << 16;

/// The rules of one device.
#[pin_data]
pub(super) struct Flows {
    pub(super) port: Arc<Port>,
    quota: Quota,
    /// The hook on the netdev. It exists only while there is a rule, so other traffic pays nothing.
    #[pin]
    tap: Mutex<Option<Tap<Port>>>,
}

impl Flows {
    pub(super) fn new(device: &Arc<Device>, netdev: &NetDevice) -> Result<Arc<Self>> {
        let flows = try_pin_init!(Self {
            port: Port::new(device, netdev)?,
            quota: Quota::new(MAX_FLOWS)?,
            tap <- new_mutex!(None),
        });
        Arc::pin_init(flows, GFP_KERNEL)
    }
}

/// Adds a specification to `pattern`.
fn narrow(pattern: &mut Pattern, spec: FlowSpec) -> Result {
    macro_rules! require {
        ($layer:ident, $spec:ident, $($field:ident = $member:ident),*) => {
            pattern.require(Layer::$layer, &[$((
                Field::$field,
                { $spec.val.$member }.as_bytes(),
                { $spec.mask.$member }.as_bytes(),
            )),*])
        };
    }
    match spec {
        FlowSpec::Ethernet(spec) => require!(
            Ethernet,
            spec,
            DestinationMac = dst_mac,
            SourceMac = src_mac,
            EtherType = ether_type
        )
        .and_then(|()| match spec.mask.vlan_tag {
            0 => Some(()),
            _ => require!(Vlan, spec, VlanTci = vlan_tag),
        }),
        FlowSpec::Ipv4(spec) => require!(
            Ipv4,
            spec,
            SourceIp = src_ip,
            DestinationIp = dst_ip,
            Protocol = proto,
            TrafficClass = tos,
            HopLimit = ttl,
            IpFlags = flags
        ),
        FlowSpec::Ipv6(spec) => require!(
            Ipv6,
            spec,
            SourceIp = src_ip,
            DestinationIp = dst_ip,
            FlowLabel = flow_label,
            Protocol = next_hdr,
            TrafficClass = traffic_class,
            HopLimit = hop_limit
        ),
        FlowSpec::Tcp(spec) => {
            require!(Tcp, spec, SourcePort = src_port, DestinationPort = dst_port)
        }
        FlowSpec::Udp(spec) => {
            require!(Udp, spec, SourcePort = src_port, DestinationPort = dst_port)
        }
        FlowSpec::Other => {
            let reason = "a rule takes only Ethernet, IP, TCP and UDP specifications";
            return Err(refuse(EOPNOTSUPP, reason));
        }
    }
    .or_refuse(EINVAL, "the rule has two specifications of one layer")
}

/// A rule's priority, its pattern, and whether it takes its frames away from later rules and the
/// stack.
fn decode(mut init: FlowInit<'_>) -> Result<(u32, Pattern, bool)> {
    if !init.flags.is_within(FlowFlags::DONT_TRAP) {
        return Err(refuse(EOPNOTSUPP, "there are no egress rules"));
    }
    let traps = !init.flags.has(FlowFlags::DONT_TRAP);
    let mut specified = Pattern::ANY;
    init.try_for_each(|spec| narrow(&mut specified, spec))?;
    // As on hardware, the specifications of a default rule are ignored.
    let mut pattern = Pattern::ANY;
    match init.kind {
        FlowType::NORMAL => return Ok((init.priority.into(), specified, traps)),
        FlowType::ALL_DEFAULT => {}
        FlowType::MC_DEFAULT => {
            let group_bit = (Field::DestinationMac, [1].as_slice(), [1].as_slice());
            pattern
                .require(Layer::Ethernet, &[group_bit])
                .ok_or(EINVAL)?;
        }
        _ => return Err(refuse(EOPNOTSUPP, "there are no sniffer rules")),
    }
    // As on hardware, a default rule takes no frames away from the network stack.
    Ok((DEFAULT_PRIORITY, pattern, false))
}

pub(crate) struct Flow {
    flows: Arc<Flows>,
    serial: u64,
    _share: Share,
}

impl FlowOps<Link> for Flow {
    fn create(link: &Link, qp: &Qp, init: FlowInit<'_>) -> Result<Self> {
        link.call(Verb::CreateFlow, true)?;
        let Qp::Raw(qp) = qp else {
            return Err(refuse(EOPNOTSUPP, "only a raw packet QP takes rules"));
        };
        let (priority, pattern, traps) = decode(init)?;
        let flows = &link.flows;
        let serial = link.device.serial();
        let rule = Rule {
            serial,
            priority,
            pattern,
            traps,
            endpoint: qp.queues.endpoint.lend(),
        };
        // From here on, a failure drops this, which closes a tap that no rule needs.
        let flow = Self {
            flows: flows.clone(),
            serial,
            _share: flows.quota.take()?,
        };
        let mut tap = flows.tap.lock();
        if tap.is_none() {
            *tap = Some(Tap::open(&link.taps, &link.netdev, flows.port.clone())?);
        }
        let rules = &flows.port.rules;
        rules.insert(rule, |other| other.priority > priority)?;
        Ok(flow)
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        let (mut tap, rules) = (self.flows.tap.lock(), &self.flows.port.rules);
        rules.retain(|rule| rule.serial != self.serial);
        if rules.is_empty() {
            *tap = None;
        }
    }
}
