// SPDX-License-Identifier: GPL-2.0

//! Allocates, owns and frees socket buffers.

use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use kernel::prelude::*;

use crate::os::{bindings, cpu};

/// An owned reference to a `struct sk_buff`.
pub(super) struct Skb(NonNull<bindings::sk_buff>);

// SAFETY: An skb may be used and freed on any CPU.
unsafe impl Send for Skb {}

/// Whether the stack may be entered. Only disabled bottom halves protect its per-CPU state.
pub(super) fn may_enter_stack() -> bool {
    // SAFETY: The helper only looks at the context.
    !unsafe { bindings::rdma_rs_in_hardirq_or_irqs_disabled() }
}

/// Whether this CPU's NAPI caches may be used, which are cheaper than the slab.
fn may_use_napi_cache() -> bool {
    // SAFETY: The helper only looks at the context.
    unsafe { bindings::rdma_rs_in_softirq_not_hardirq() }
}

impl Skb {
    /// # Safety
    ///
    /// The caller must give up a reference to `skb`.
    pub(super) unsafe fn from_raw(skb: NonNull<bindings::sk_buff>) -> Self {
        Self(skb)
    }

    /// The size of a head with this much room before and after its data pointer.
    pub(super) fn head_size(headroom: usize, tailroom: usize) -> Option<usize> {
        headroom
            .checked_add(tailroom)?
            .checked_add(bindings::RDMA_RS_SKB_HEAD_OVERHEAD)?
            .checked_next_multiple_of(bindings::RDMA_RS_SKB_HEAD_ALIGN)
    }

    /// An empty skb whose head is less than a page, and is not cleared.
    pub(super) fn allocate_small(headroom: usize, tailroom: usize) -> Option<Self> {
        let size = Self::head_size(headroom, tailroom).filter(|&size| size < 4096)?;
        // SAFETY: The second allocator may be used in any context. The fragment is ours.
        unsafe {
            let head = match may_use_napi_cache() {
                true => bindings::__napi_alloc_frag_align(size as u32, !0),
                false => bindings::__netdev_alloc_frag_align(size as u32, !0),
            };
            Self::around(NonNull::new(head)?.as_ptr(), size, headroom)
        }
    }

    /// An empty skb with the head at `head`.
    ///
    /// # Safety
    ///
    /// The caller must give up a reference to the pages at `head`, and their next `size` bytes.
    /// Those must be aligned, and `size` must be a [`Self::head_size`] with this `headroom`.
    pub(super) unsafe fn around(head: *mut c_void, size: usize, headroom: usize) -> Option<Self> {
        // SAFETY: By the requirements above.
        unsafe {
            let skb = NonNull::new(match may_use_napi_cache() {
                true => bindings::napi_build_skb(head, size as u32),
                false => bindings::build_skb(head, size as u32),
            });
            match skb {
                Some(skb) => bindings::rdma_rs_skb_reserve(skb.as_ptr(), headroom as c_int),
                None => bindings::rdma_rs_put_pages(head),
            }
            skb.map(Self)
        }
    }

    /// Another skb with the same data and a copy of the control buffer, unless memory is short.
    ///
    /// # Safety
    ///
    /// `skb` must be alive, and nobody else may be changing it.
    pub(super) unsafe fn clone_of(skb: *mut bindings::sk_buff) -> Option<Self> {
        // SAFETY: By the requirement above.
        NonNull::new(unsafe { bindings::skb_clone(skb, bindings::RDMA_RS_GFP_ATOMIC) }).map(Self)
    }

    pub(super) fn as_ptr(&self) -> *mut bindings::sk_buff {
        self.0.as_ptr()
    }

    pub(super) fn into_raw(self) -> *mut bindings::sk_buff {
        ManuallyDrop::new(self).as_ptr()
    }
}

impl Drop for Skb {
    /// Frees the skb into the NAPI cache, if this CPU allocated it. `napi_consume_skb` would defer
    /// another CPU's skb to that CPU, and its pages would stay in use until then.
    fn drop(&mut self) {
        let skb = self.as_ptr();
        // SAFETY: We own a reference. In a hard interrupt, the second call defers the freeing.
        unsafe {
            match may_use_napi_cache() && bindings::rdma_rs_skb_alloc_cpu(skb) == cpu::current() {
                true => bindings::napi_consume_skb(skb, 1),
                false => bindings::rdma_rs_dev_consume_skb_any(skb),
            }
        }
    }
}
