// SPDX-License-Identifier: GPL-2.0

//! Protection domains, thread domains and parent domains.
//!
//! A parent domain is a PD together with a thread domain, an allocator for rings, or both. Thread and
//! parent domains exist only in the provider.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use super::context::ContextState;
use crate::ffi::sys::allocation::Allocation;
use crate::ffi::sys::c;
use crate::ffi::sys::error::{check, code, fail, require, Result, EINVAL};
use crate::ffi::sys::object::{create, release};
use crate::ffi::sys::use_count::{Use, Users};

#[derive(Default)]
#[repr(C)]
struct Pd {
    verbs: c::ibv_pd,
    /// The parent domains made of this one or, in a parent domain, its queues.
    users: Users,
    /// A parent domain has its PD's handle, and is unknown to the kernel.
    parent: Option<Parent>,
}

pub(super) unsafe extern "C" fn alloc_pd(context: *mut c::ibv_context) -> *mut c::ibv_pd {
    create(Pd::default(), |pd| {
        let (mut command, mut response) = Default::default();
        let sizes = (size_of_val(&command), size_of_val(&response));
        // SAFETY: By the verbs contract, and the buffers have the given sizes.
        check(unsafe {
            c::ibv_cmd_alloc_pd(
                context,
                pd.cast(),
                &mut command,
                sizes.0,
                &mut response,
                sizes.1,
            )
        })
    })
}

pub(super) unsafe extern "C" fn dealloc_pd(pd: *mut c::ibv_pd) -> c_int {
    let ours = pd.cast::<Pd>();
    // SAFETY: By the verbs contract.
    unsafe {
        let result = (*ours)
            .users
            .require_none()
            .and_then(|()| match (*ours).parent {
                Some(_) => Ok(()),
                None => check(c::ibv_cmd_dealloc_pd(pd)),
            });
        release(ours, code(result))
    }
}

/// The handle is checked when it is first used.
pub(super) unsafe extern "C" fn import_pd(
    context: *mut c::ibv_context,
    handle: u32,
) -> *mut c::ibv_pd {
    let verbs = c::ibv_pd { context, handle };
    create(
        Pd {
            verbs,
            ..Pd::default()
        },
        |_| Ok(()),
    )
}

pub(super) unsafe extern "C" fn unimport_pd(pd: *mut c::ibv_pd) {
    let pd = pd.cast::<Pd>();
    // SAFETY: By the verbs contract. This cannot fail, so a PD that is still in use is leaked.
    unsafe { release(pd, code((*pd).users.require_none())) };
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
    unsafe { release(td, code((*td).users.require_none())) }
}

/// What a parent domain adds to its PD.
struct Parent {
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
            ContextState::of(context).require(c::RXE_RS_FEATURE_USER_RINGS)?;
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

/// The parent domain that a queue was created in, if any. It cannot be freed while this exists.
#[derive(Default)]
pub(super) struct ParentRef(Option<(NonNull<Pd>, Use)>);

impl ParentRef {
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
        self.parent().map_or(Ok(None), |(pd, parent)| {
            let public = ptr::from_ref(pd).cast_mut().cast();
            // SAFETY: All three belong to the one parent domain.
            unsafe { Allocation::new(public, parent.attr, &pd.users, len, kind) }
        })
    }
}
