// SPDX-License-Identifier: GPL-2.0

//! A ring that this process shares with the driver.
//!
//! It has a power of two of slots, one of which stays empty. The slots from the consumer's index up
//! to the producer's belong to the consumer, and the others to the producer.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{fence, AtomicU32};
use super::c;
use super::mapping::Mapping;
use super::parent::Allocation;
use crate::{require, Result, EINVAL};

const HEADER: usize = size_of::<c::rxe_queue_buf>();

/// What a slot holds.
///
/// # Safety
///
/// Any bytes are a valid value, and the size is a multiple of the alignment, which is eight.
pub(crate) unsafe trait Entry {}
// SAFETY: These are C structs of integers, the widest of which has 64 bits.
unsafe impl Entry for c::rxe_send_wqe {}
// SAFETY: As above.
unsafe impl Entry for c::rxe_recv_wqe {}
// SAFETY: As above.
unsafe impl Entry for c::ib_uverbs_wc {}
// SAFETY: As above.
unsafe impl Entry for c::rxe_rs_cqe_tag {}
// SAFETY: As above.
unsafe impl Entry for c::rxe_rs_cqe_time {}

/// The rest of a slot, which is aligned to eight bytes.
pub(crate) struct Space<'a>(&'a mut [u8]);

impl<'a> Space<'a> {
    pub(crate) fn reborrow(&mut self) -> Space<'_> {
        Space(self.0)
    }

    pub(crate) fn bytes(self) -> &'a mut [u8] {
        self.0
    }

    pub(crate) fn list(self) -> &'a mut [c::ibv_sge] {
        const { assert!(size_of::<c::ibv_sge>() == size_of::<c::rxe_sge>()) };
        let len = self.0.len().checked_div(size_of::<c::ibv_sge>());
        // SAFETY: The bytes are aligned and ours, and any bytes are a valid `ibv_sge`.
        unsafe { slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), len.unwrap_or(0)) }
    }
}

enum Memory {
    Mapped(Mapping),
    Allocated(Allocation),
}

pub(crate) struct Ring<T> {
    header: NonNull<c::rxe_queue_buf>,
    _memory: Memory,
    slot_size: usize,
    mask: u32,
    entries: PhantomData<T>,
}

impl<T: Entry> Ring<T> {
    /// The bytes that the driver needs for `capacity` entries, each with `extra` bytes after it.
    pub(super) fn len_for(capacity: u32, extra: usize) -> usize {
        let power = |least: usize| least.checked_next_power_of_two().unwrap_or(usize::MAX);
        let slots = power((capacity as usize).max(1).saturating_add(1));
        let slot_size = power(size_of::<T>().saturating_add(extra));
        slot_size.saturating_mul(slots).saturating_add(HEADER)
    }

    /// Takes up the ring that the driver has made: in `offered`, or else where its response says.
    pub(super) fn open(
        offered: Option<Allocation>,
        device: c_int,
        info: &c::mminfo,
    ) -> Result<Self> {
        let memory = match offered {
            Some(allocation) => Memory::Allocated(allocation),
            None => Memory::Mapped(Mapping::new(device, info)?),
        };
        let bytes = match &memory {
            Memory::Mapped(mapping) => mapping.bytes(),
            Memory::Allocated(allocation) => allocation.bytes(),
        };
        require(bytes.len() >= HEADER, EINVAL)?;
        let header = bytes.cast::<c::rxe_queue_buf>();
        // SAFETY: The header is mapped, and the driver does not change these fields.
        let (shift, mask) = unsafe {
            let header = header.as_ptr();
            ((*header).log2_elem_size, (*header).index_mask)
        };
        let ring = Self {
            header,
            _memory: memory,
            slot_size: 1usize.checked_shl(shift).unwrap_or(0),
            mask,
            entries: PhantomData,
        };
        let slots = (mask as usize).saturating_add(1);
        let needed = ring.slot_size.saturating_mul(slots).saturating_add(HEADER);
        require(
            ring.slot_size >= size_of::<T>() && needed <= bytes.len(),
            EINVAL,
        )?;
        Ok(ring)
    }

    fn producer(&self) -> &AtomicU32 {
        // SAFETY: The header is mapped, and both sides access the indices atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.header.as_ptr()).producer_index) }
    }

    fn consumer(&self) -> &AtomicU32 {
        // SAFETY: The header is mapped, and both sides access the indices atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.header.as_ptr()).consumer_index) }
    }

    fn slot(&self, index: u32) -> NonNull<T> {
        let offset = self.slot_size.wrapping_mul((index & self.mask) as usize);
        // SAFETY: `open` has checked that every slot up to `mask` is within the mapping.
        unsafe { self.header.byte_add(HEADER).byte_add(offset).cast() }
    }

    /// The vacant slot that follows `skipped` others, if there is one.
    #[inline(always)]
    pub(crate) fn vacant(&mut self, skipped: u32) -> Option<(&mut T, Space<'_>)> {
        let next = self.producer().load(Relaxed);
        let used = next.wrapping_sub(self.consumer().load(Acquire)) & self.mask;
        if used.saturating_add(skipped) >= self.mask {
            return None;
        }
        let mut slot = self.slot(next.wrapping_add(skipped));
        let rest = self.slot_size.wrapping_sub(size_of::<T>());
        // SAFETY: The driver leaves a vacant slot alone, and it holds a `T` and `rest` bytes.
        unsafe {
            let space = slice::from_raw_parts_mut(slot.add(1).cast().as_ptr(), rest);
            Some((slot.as_mut(), Space(space)))
        }
    }

    /// Hands over the first `count` vacant slots.
    #[inline(always)]
    pub(crate) fn produce(&mut self, count: u32) {
        let next = self.producer().load(Relaxed).wrapping_add(count);
        self.producer().store(next & self.mask, Release);
    }

    /// Whether the driver will see what has been produced even without a doorbell.
    ///
    /// A driver without `RXE_RS_FEATURE_POLLING` leaves the flag zero.
    #[inline(always)]
    pub(crate) fn is_polled(&self) -> bool {
        const FLAG: usize = c::RXE_RS_RING_POLLING as usize;
        const { assert!(FLAG == std::mem::offset_of!(c::rxe_queue_buf, pad_3)) };
        // Either this sees the polling end, or the driver's last look sees the new index.
        fence(SeqCst);
        // SAFETY: The flag is an aligned word of the mapped header, which only the driver writes.
        unsafe { AtomicU32::from_ptr(self.header.byte_add(FLAG).cast().as_ptr()) }.load(Relaxed)
            != 0
    }

    #[inline(always)]
    pub(crate) fn oldest(&self) -> Option<&T> {
        let index = self.consumer().load(Relaxed);
        let filled = self.producer().load(Acquire).wrapping_sub(index) & self.mask != 0;
        // SAFETY: The driver leaves a filled slot alone until `consume`, which ends the borrow.
        filled.then(|| unsafe { self.slot(index).as_ref() })
    }

    /// What lies `offset` bytes into the oldest slot, if that is filled and has room for it.
    #[inline(always)]
    pub(crate) fn oldest_part<P: Entry>(&self, offset: usize) -> Option<&P> {
        let fits = offset % 8 == 0 && offset.saturating_add(size_of::<P>()) <= self.slot_size;
        let slot = self.slot(self.consumer().load(Relaxed));
        // SAFETY: As in `oldest`, and the part is aligned and within the slot.
        (fits && self.oldest().is_some()).then(|| unsafe { slot.byte_add(offset).cast().as_ref() })
    }

    /// Gives back the filled slots that are not `wanted`. The others close up, in order.
    pub(crate) fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        let (oldest, end) = (self.consumer().load(Relaxed), self.producer().load(Acquire));
        let mut first_kept = end;
        for age in 1..=end.wrapping_sub(oldest) & self.mask {
            let slot = self.slot(end.wrapping_sub(age));
            // SAFETY: Both slots are filled, so the driver leaves them alone.
            unsafe {
                if wanted(slot.as_ref()) {
                    first_kept = first_kept.wrapping_sub(1);
                    self.slot(first_kept)
                        .cast::<u8>()
                        .copy_from(slot.cast(), self.slot_size);
                }
            }
        }
        self.consumer().store(first_kept & self.mask, Release);
    }

    /// Gives the oldest slot back.
    #[inline(always)]
    pub(crate) fn consume(&mut self) {
        let next = self.consumer().load(Relaxed).wrapping_add(1);
        self.consumer().store(next & self.mask, Release);
    }
}
