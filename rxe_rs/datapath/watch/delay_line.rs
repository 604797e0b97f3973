// SPDX-License-Identifier: GPL-2.0

//! Keeps the packets that rules have delayed, until their halves send them.
//!
//! A session's QP has a line of its own. The others share their device's, and stay watched for as
//! long as that holds a packet.

use kernel::prelude::*;
use kernel::rbtree::RBTree;
use kernel::sync::atomic::Relaxed;

use super::super::QpEngine;
use crate::os::rdma::types::AddressVector;
use crate::os::sync::bottom_half::SpinLockBh;
use crate::roce::time::Nanos;

/// Further packets leave without delay.
const MAX_DELAYED: usize = 2048;

/// The half that has made a packet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in super::super) enum Side {
    Send,
    Receive,
}

/// The packets of one half that wait for their time, or for the next packet if that is earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub(super) qp: u32,
    pub(super) side: Side,
    pub(super) until_overtaken: bool,
}

/// A packet without its ICRC, and what is still to be done to it.
pub(super) struct Packet {
    pub(super) bytes: KVec<u8>,
    pub(super) to: Option<AddressVector>,
    /// A set of [`crate::control::abi::Action`]s.
    pub(super) actions: u64,
}

pub(in super::super) struct DelayLine {
    /// By their time, and then in their order.
    packets: RBTree<(Lane, Nanos, u64), Packet>,
    len: usize,
    serial: u64,
}

impl DelayLine {
    pub(in super::super) fn new() -> Self {
        Self {
            packets: RBTree::new(),
            len: 0,
            serial: 0,
        }
    }
}

impl QpEngine {
    /// Also returns what each packet in it adds to [`super::super::Device::injecting`].
    fn delay_line(&self) -> (&SpinLockBh<DelayLine>, u32) {
        match self.watch.as_deref() {
            Some(watch) => (&watch.delay_line, 0),
            None => (&self.device.delay_line, 1),
        }
    }

    /// Gives the packet back if there is no room for it.
    pub(super) fn delay(&self, lane: Lane, due: Nanos, packet: Packet) -> Option<Packet> {
        let (line, weight) = self.delay_line();
        let mut line = line.lock();
        let has_room = line.len < MAX_DELAYED && !self.is_stopped.load(Relaxed);
        let room = has_room.then_some(GFP_ATOMIC | __GFP_NOWARN);
        let Some(Ok(node)) = room.map(kernel::rbtree::RBTreeNodeReservation::new) else {
            return Some(packet);
        };
        (line.len, line.serial) = (line.len.wrapping_add(1), line.serial.wrapping_add(1));
        let key = (lane, due, line.serial);
        line.packets.insert(node.into_node(key, packet));
        self.device.injecting.fetch_add(weight, Relaxed);
        None
    }

    /// The first packet of `lane` if it is due by `time`, or else when it is, if there is one.
    pub(super) fn take_delayed(&self, lane: Lane, time: Nanos) -> Result<Packet, Option<Nanos>> {
        let (line, weight) = self.delay_line();
        let mut line = line.lock();
        let first = line.packets.cursor_lower_bound_mut(&(lane, 0, 0));
        let first = first.filter(|it| it.current().0 .0 == lane).ok_or(None)?;
        let (_, due, _) = *first.current().0;
        if due > time {
            return Err(Some(due));
        }
        let (_, packet) = first.remove_current().1.to_key_value();
        line.len = line.len.wrapping_sub(1);
        self.device.injecting.fetch_sub(weight, Relaxed);
        Ok(packet)
    }
}
