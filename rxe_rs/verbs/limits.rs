// SPDX-License-Identifier: GPL-2.0

//! The limits that a device reports and enforces.

use core::ops::RangeInclusive;

/// The numbers below 16 are left to special queue pairs, and the last means multicast.
pub(crate) const QP_NUMBERS: RangeInclusive<u32> = 16..=0xff_fffe;
/// Regions and windows share these. Programs take keys of all zeros or all ones for unset ones.
pub(crate) const KEY_INDICES: RangeInclusive<u32> = 1..=0xff_fffe;
pub(crate) const SRQ_NUMBERS: RangeInclusive<u32> = 1..=0xff_fffe;
/// Zero in a WQE means that the address is in the WQE itself.
pub(crate) const AH_NUMBERS: RangeInclusive<u32> = 1..=0xff_fffe;
/// Zero means that a queue pair is bound to none.
pub(crate) const COUNTER_SET_NUMBERS: RangeInclusive<u32> = 1..=0xff_fffe;
/// Of each kind, whether or not it has numbers.
pub(crate) const MAX_OBJECTS: u32 = crate::os::sync::table::CAPACITY;

pub(crate) const MAX_WR: u32 = 1 << 20;
pub(crate) const MAX_CQE: u32 = (1 << 19) - 1;
pub(crate) const MAX_SGE: u32 = 32;
pub(crate) const MAX_INLINE: u32 = MAX_SGE * 16;
pub(crate) const MAX_RD_ATOMIC: u8 = 128;
pub(crate) const MAX_FAST_REG_PAGES: u32 = 512;
/// In bytes, for all of a device's users together.
pub(crate) const MAX_DEVICE_MEMORY: u32 = 16 << 20;
pub(crate) const MAX_TAGS: u16 = 4096;
pub(crate) const MAX_TAG_SGE: usize = crate::os::c::RXE_RS_TAG_MAX_SGE as usize;
/// In one command. None is ever outstanding, since each is carried out at once.
pub(crate) const MAX_TAG_OPERATIONS: u32 = 4096;
pub(crate) const MAX_QPS_PER_GROUP: u32 = 64;
pub(crate) const MAX_GROUP_ATTACHMENTS: u32 = 1 << 19;
/// In progress at a time, with those whose queue pair has gone. Further ones wait.
pub(crate) const MAX_FAULTS: u32 = 1 << 16;
/// In the background at a time. They share a workqueue with the faults that traffic waits for.
pub(crate) const MAX_PREFETCHES: u32 = 32;
/// An address vector has eight bits for the index.
pub(crate) const GID_TABLE_LEN: i32 = 256;
/// Each frame may be compared with all of a device's rules.
pub(crate) const MAX_FLOWS: u32 = 1024;
/// Of an indirection table. The core takes no more.
pub(crate) const MAX_TABLE_LEN: u32 = 1 << 13;
