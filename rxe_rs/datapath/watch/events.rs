// SPDX-License-Identifier: GPL-2.0

//! Injects asynchronous events with their consequences, and takes a device out of service.

use kernel::sync::atomic::Relaxed;

use super::super::run::Run;
use super::super::{Device, QpEngine, ReceiveHalf, Stats};
use crate::control::abi::{self, Action, Rule, Selector};
use crate::control::rule::Subject;
use crate::os::rdma::types::DeviceEvent;
use crate::queue::cq::CompletionQueue;
use crate::roce::counter::Counter;
use crate::roce::number::Qpn;
use crate::roce::qp::{Event, State};

/// The ways in which a rule takes a device out of service, as bits. With either, it is silent.
#[derive(Clone, Copy)]
pub(crate) enum Outage {
    PortDown = 1,
    /// Its verbs fail too, and so do the QPs that are used.
    Fatal = 2,
}

impl Device {
    pub(crate) fn has_outage(&self, outage: Outage) -> bool {
        self.outages.load(Relaxed) & outage as u32 != 0
    }

    pub(super) fn is_silent(&self) -> bool {
        self.outages.load(Relaxed) != 0
    }

    /// Carries out a rule that [reaches the device](Rule::reaches_device). An outage raises its
    /// event once.
    fn inject(&self, action: Action, event: Option<abi::Event>) {
        let (outage, event) = match (action, event) {
            (Action::PortDown, _) => (Outage::PortDown as u32, DeviceEvent::PortErr),
            (_, Some(abi::Event::DeviceFatal)) => (Outage::Fatal as u32, DeviceEvent::Fatal),
            (_, Some(abi::Event::PortActive)) => (0, DeviceEvent::PortActive),
            (_, Some(abi::Event::PortError)) => (0, DeviceEvent::PortErr),
            (_, Some(abi::Event::LidChange)) => (0, DeviceEvent::LidChange),
            (_, Some(abi::Event::PkeyChange)) => (0, DeviceEvent::PkeyChange),
            (_, Some(abi::Event::SmChange)) => (0, DeviceEvent::SmChange),
            (_, Some(abi::Event::ClientReregister)) => (0, DeviceEvent::ClientReregister),
            _ => return,
        };
        let mut before = 0;
        // Each failure has seen one of the two bits set or cleared.
        while let Err(now) = self.outages.cmpxchg(before, before | outage, Relaxed) {
            before = now;
        }
        if before & outage == 0 {
            if action == Action::PortDown {
                Stats::of_device(self).count(Counter::LinkDowned, 1);
            }
            self.handle.dispatch(event);
        }
    }

    /// Ends the outages. Returns whether the port was down.
    pub(crate) fn restore(&self) -> bool {
        self.outages.xchg(0, Relaxed) & Outage::PortDown as u32 != 0
    }

    /// Carries out a rule with [`abi::Trigger::Now`], if it finds its object on this device.
    /// Sleeps.
    pub(crate) fn raise_now(&self, rule: &Rule) -> Option<()> {
        let (action, event) = (rule.action()?, abi::Event::from_code(rule.argument));
        (!rule.selects_by(Selector::Device) || rule.device == self.index()).then_some(())?;
        if action == Action::Event && event == Some(abi::Event::GidChange) {
            self.handle.renew_gids();
        }
        if rule.reaches_device() {
            self.inject(action, event);
            return Some(());
        }
        let number = rule.qp.try_into().ok()?;
        if let Some(endpoint) = self.endpoints.get(number) {
            let its_event = match endpoint.is_work_queue() {
                true => abi::Event::WqFatal,
                false => abi::Event::QpFatal,
            };
            return (event == Some(its_event)).then(|| endpoint.fail_fatally())?;
        }
        let qp = self.qps.get(number)?;
        qp.inspect(|state, halves| {
            let cq = halves.send.as_ref().map(|half| &*half.cq);
            let receive = halves.receive.as_deref();
            let event = event.filter(|&event| fits(event, receive) && state.receives())?;
            qp.inject(event, cq, receive);
            Some(())
        })
    }
}

/// Whether a QP with this receiving half has the object that `event` is about.
fn fits(event: abi::Event, receive: Option<&ReceiveHalf>) -> bool {
    use abi::Event::*;
    match event {
        LastWqeReached | SrqError | SrqLimitReached => {
            receive.is_some_and(|half| half.source.srq().is_some())
        }
        WqFatal => false,
        _ => true,
    }
}

impl QpEngine {
    /// Nothing repairs QP1, on which all connection management depends. So a rule must name it.
    pub(super) fn may_break(&self, rule: &Rule) -> bool {
        self.number != Qpn::GSI || rule.selects_by(Selector::Qp)
    }

    /// Raises an event of the QP, its CQ or its SRQ. An error moves the QP to ERR, as on a NIC.
    fn inject(
        &self,
        event: abi::Event,
        cq: Option<&CompletionQueue>,
        receive: Option<&ReceiveHalf>,
    ) {
        use abi::Event::*;
        let srq = receive.and_then(|half| half.source.srq());
        let error = match event {
            Established => return self.raise(Event::Established),
            Drained => return self.raise(Event::Drained),
            PathMigrated => return self.raise(Event::PathMigrated),
            PathMigrationError => return self.raise(Event::PathMigrationError),
            SrqLimitReached => return srq.iter().for_each(|srq| srq.reach_limit()),
            QpRequestError => Some(Event::InvalidRequest),
            QpAccessError => Some(Event::AccessViolation),
            // The responder raises it once it has flushed.
            LastWqeReached => None,
            CqError => {
                let cq = cq.or_else(|| receive?.source.cq());
                cq.inspect(|cq| cq.fail());
                Some(Event::Fatal)
            }
            SrqError => {
                srq.inspect(|srq| srq.fail());
                Some(Event::Fatal)
            }
            _ => Some(Event::Fatal),
        };
        self.fail(State::Error, State::Error);
        error.inspect(|&event| self.raise(event));
    }
}

impl Run<'_> {
    /// Lets the rules for events fire on a send request that is about to start.
    pub(super) fn inject_events(&mut self, subject: &Subject, cq: &CompletionQueue) {
        let (qp, actions) = (self.qp, Action::Event.bit() | Action::PortDown.bit());
        let has_rules = qp.session().is_some_and(|it| it.rules.have(actions));
        if !has_rules && !qp.device.control.machine.have(actions) {
            return;
        }
        qp.inspect_receive(|receive| {
            let event_of = abi::Event::from_code;
            let applies = |rule: &Rule| {
                rule.trigger != abi::Trigger::Now as u64
                    && qp.may_break(rule)
                    && event_of(rule.argument).is_some_and(|event| fits(event, receive))
            };
            let mut due = 0;
            qp.fire((actions, subject), applies, |action, argument| {
                match event_of(argument) {
                    Some(event) if action == Action::Event && event < abi::Event::DeviceFatal => {
                        due |= event.bit()
                    }
                    // Here, so that clearing the rules cannot miss the outage.
                    event => qp.device.inject(action, event),
                }
            });
            for &event in abi::Event::ALL.iter().filter(|it| due & it.bit() != 0) {
                qp.inject(event, Some(cq), receive);
            }
        });
        self.notice_failure();
    }

    /// Takes over an error that was injected from outside this run.
    #[cold]
    pub(in super::super) fn notice_failure(&mut self) {
        let is_dead = self.qp.device.has_outage(Outage::Fatal) && self.qp.number != Qpn::GSI;
        if self.state.receives() && (is_dead || self.qp.state() == State::Error) {
            self.enter(State::Error);
        }
    }
}
