// SPDX-License-Identifier: GPL-2.0

//! Thread domains, and parent domains: a PD with a thread domain, an allocator for rings, or both.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::context::Shared;
use super::domain::Pd;
use super::{c, create, fail, release};
use crate::{require, Result, EBUSY, EINVAL, ENOMEM};

/// `IBV_ALLOCATOR_USE_DEFAULT`
const USE_DEFAULT: isize = -1;

/// Counts the objects that depend on a domain, which cannot be freed meanwhile.
#[derive(Default)]
pub(super) struct Users(AtomicU32);

impl Users {
    pub(super) fn require_none(&self) -> Result {
        require(self.0.load(Acquire) == 0, EBUSY)
    }

    fn add(&self) -> Use {
        self.0.fetch_add(1, Relaxed);
        Use(self)
    }
}

/// One count in a [`Users`], which therefore still exists.
struct Use(*const Users);

impl Drop for Use {
    fn drop(&mut self) {
        // SAFETY: The domain is freed only once the count is zero.
        unsafe { &*self.0 }.0.fetch_sub(1, Release);
    }
}

#[derive(Default)]
#[repr(C)]
struct Td {
    verbs: c::ibv_td,
    users: Users,
}

pub(super) unsafe extern "C" fn alloc_td(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_td_init_attr,
) -> *mut c::ibv_td {
    let td = Td {
        verbs: c::ibv_td { context },
        ..Default::default()
    };
    // SAFETY: By the verbs contract.
    create(td, |_| require(unsafe { (*attr).comp_mask } == 0, EINVAL))
}

pub(super) unsafe extern "C" fn dealloc_td(td: *mut c::ibv_td) -> c_int {
    let td = td.cast::<Td>();
    // SAFETY: By the verbs contract.
    unsafe { release(td, super::code((*td).users.require_none())) }
}

/// What a parent domain adds to its PD.
pub(super) struct Parent {
    /// Both callbacks are present, or neither.
    attr: c::ibv_parent_domain_init_attr,
    _pd: Use,
    td: Option<Use>,
}

pub(super) unsafe extern "C" fn alloc_parent(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_parent_domain_init_attr,
) -> *mut c::ibv_pd {
    const ALLOCATORS: u32 = c::IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    const CONTEXT: u32 = c::IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    // SAFETY: By the verbs contract. An older program's struct ends where its mask says.
    let make = || unsafe {
        let (pd, td) = (
            (*attr).pd.cast::<Pd>().as_ref(),
            (*attr).td.cast::<Td>().as_ref(),
        );
        let pd = pd.filter(|pd| pd.verbs.context == context).ok_or(EINVAL)?;
        let has = |fields| (*attr).comp_mask & fields != 0;
        require(!has(!(ALLOCATORS | CONTEXT)), EINVAL)?;
        let mut kept = c::ibv_parent_domain_init_attr::default();
        if has(ALLOCATORS) {
            Shared::of(context).require(c::RXE_RS_FEATURE_USER_RINGS)?;
            (kept.alloc, kept.free) = ((*attr).alloc, (*attr).free);
            require(kept.alloc.is_some() && kept.free.is_some(), EINVAL)?;
        }
        if has(CONTEXT) {
            kept.pd_context = (*attr).pd_context;
        }
        Ok(Pd {
            verbs: pd.verbs,
            users: Users::default(),
            parent: Some(Parent {
                attr: kept,
                _pd: pd.users.add(),
                td: td.map(|td| td.users.add()),
            }),
        })
    };
    make().map_or_else(fail, |pd| create(pd, |_| Ok(())))
}

/// A queue's hold on the parent domain that it was created in, if it was in one.
#[derive(Default)]
pub(super) struct Tenancy(Option<(NonNull<Pd>, Use)>);

impl Tenancy {
    /// # Safety
    ///
    /// `pd` is null or one of our PDs.
    pub(super) unsafe fn new(pd: *mut c::ibv_pd) -> Self {
        // SAFETY: The caller vouches for it.
        let pd = unsafe { pd.cast::<Pd>().as_ref() }.filter(|pd| pd.parent.is_some());
        Self(pd.map(|pd| (pd.into(), pd.users.add())))
    }

    fn parent(&self) -> Option<(&Pd, &Parent)> {
        // SAFETY: The count keeps the domain.
        let pd = unsafe { self.0.as_ref()?.0.as_ref() };
        Some((pd, pd.parent.as_ref()?))
    }

    /// Whether the program has promised to use the queue from one thread at a time.
    pub(super) fn is_single_threaded(&self) -> bool {
        self.parent().is_some_and(|(_, parent)| parent.td.is_some())
    }

    /// Asks the program's allocator, if there is one, for at least `len` bytes in whole pages.
    pub(super) fn allocate(
        &self,
        len: usize,
        kind: c::rxe_rs_resource,
    ) -> Result<Option<Allocation>> {
        let Some((pd, alloc, attr)) = self
            .parent()
            .and_then(|(pd, parent)| Some((pd, parent.attr.alloc?, &parent.attr)))
        else {
            return Ok(None);
        };
        let public = ptr::from_ref(pd).cast_mut().cast();
        let kind = (u64::from(c::RDMA_DRIVER_RXE) << 32) | u64::from(kind);
        // SAFETY: It takes no arguments.
        let page = unsafe { c::getpagesize() } as usize;
        let len = len.checked_next_multiple_of(page).ok_or(ENOMEM)?;
        // SAFETY: By the verbs contract, the callback takes these.
        let start = unsafe { alloc(public, attr.pd_context, len, page, kind) };
        if start as isize == USE_DEFAULT {
            return Ok(None);
        }
        Ok(Some(Allocation {
            start: NonNull::new(start).ok_or(ENOMEM)?,
            len,
            kind,
            // SAFETY: It is one of our PDs.
            tenancy: unsafe { Self::new(public) },
        }))
    }
}

/// Memory from a parent domain's allocator.
pub(super) struct Allocation {
    start: NonNull<c_void>,
    len: usize,
    kind: u64,
    tenancy: Tenancy,
}

impl Allocation {
    pub(super) fn bytes(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.start.cast(), self.len)
    }

    /// How a command offers the memory, if there is some, to the driver.
    pub(super) fn place(this: &Option<Self>) -> c::rxe_rs_ring_place {
        this.as_ref()
            .map_or_else(Default::default, |this| c::rxe_rs_ring_place {
                addr: this.start.as_ptr() as u64,
                length: this.len as u64,
            })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Some((pd, Parent { attr, .. })) = self.tenancy.parent() else {
            return;
        };
        if let Some(free) = attr.free {
            let public = ptr::from_ref(pd).cast_mut().cast();
            // SAFETY: By the verbs contract, the callback takes back what its fellow has given.
            unsafe { free(public, attr.pd_context, self.start.as_ptr(), self.kind) };
        }
    }
}
