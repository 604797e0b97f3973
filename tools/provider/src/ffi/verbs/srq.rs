// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, basic, XRC and tag-matching.

use std::cell::UnsafeCell;
use std::ffi::c_int;

use super::context::{open_ring, ContextState};
use super::events;
use super::pd::ParentRef;
use super::strict::Subject;
use crate::ffi::sys::c;
use crate::ffi::sys::error::{check, code, require, Result, EINVAL, EOPNOTSUPP};
use crate::ffi::sys::lock::Lock;
use crate::ffi::sys::object::{create, release, Extended};
use crate::ffi::sys::ring::Ring;
use crate::queue::receive::ReceiveQueue;
use crate::queue::sge::list_len;
use crate::strict::note::Kind;

#[derive(Default)]
#[repr(C)]
pub(super) struct Srq {
    verbs: UnsafeCell<c::verbs_srq>,
    pub(super) queue: Lock<Option<ReceiveQueue>>,
    parent: ParentRef,
}

pub(super) unsafe extern "C" fn create_plain(
    pd: *mut c::ibv_pd,
    attr: *mut c::ibv_srq_init_attr,
) -> *mut c::ibv_srq {
    // SAFETY: By the verbs contract.
    unsafe {
        let mut extended = c::ibv_srq_init_attr_ex {
            srq_context: (*attr).srq_context,
            attr: (*attr).attr,
            comp_mask: c::IBV_SRQ_INIT_ATTR_PD,
            pd,
            ..Default::default()
        };
        let srq = create_extended((*pd).context, &mut extended);
        (*attr).attr = extended.attr;
        srq
    }
}

/// libibverbs follows the pointers that the mask announces without looking at them.
///
/// # Safety
///
/// `attr` is as `ibv_create_srq_ex` requires. An older program's struct ends where its mask says.
unsafe fn check_attributes(attr: *const c::ibv_srq_init_attr_ex, context: &ContextState) -> Result {
    // SAFETY: The caller vouches for the fields that are announced.
    unsafe {
        let has = |field| (*attr).comp_mask & field != 0;
        require(
            has(c::IBV_SRQ_INIT_ATTR_PD) && !(*attr).pd.is_null(),
            EINVAL,
        )?;
        let has_cq = has(c::IBV_SRQ_INIT_ATTR_CQ) && !(*attr).cq.is_null();
        match has(c::IBV_SRQ_INIT_ATTR_TYPE).then(|| (*attr).srq_type) {
            None | Some(c::IBV_SRQT_BASIC) => Ok(()),
            Some(c::IBV_SRQT_XRC) => {
                context.require(c::RXE_RS_FEATURE_XRC)?;
                let has_domain = has(c::IBV_SRQ_INIT_ATTR_XRCD) && !(*attr).xrcd.is_null();
                require(has_domain && has_cq, EINVAL)
            }
            Some(c::IBV_SRQT_TM) => {
                context.require(c::RXE_RS_FEATURE_TAGS)?;
                require(has_cq, EINVAL)
            }
            Some(_) => Err(EOPNOTSUPP),
        }
    }
}

pub(super) unsafe extern "C" fn create_extended(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_srq_init_attr_ex,
) -> *mut c::ibv_srq {
    type Command = Extended<c::ibv_create_xsrq, c::rxe_rs_create_queue_cmd>;
    type Response = Extended<c::ib_uverbs_create_srq_resp, c::rxe_create_srq_resp>;
    create(Srq::default(), |srq| {
        let (mut command, mut response) = (Command::default(), Response::default());
        let public = srq.cast::<c::ibv_srq>();
        // SAFETY: By the verbs contract and that of `create`, and the buffers have the given sizes.
        unsafe {
            check_attributes(attr, ContextState::of(context))?;
            (*srq).parent = ParentRef::new((*attr).pd);
            (*srq).queue = Lock::new((*srq).parent.is_single_threaded());
            let sizes = &(*attr).attr;
            let len =
                Ring::<c::rxe_recv_wqe>::len_for(sizes.max_wr, list_len(sizes.max_sge.max(1)));
            let memory = (*srq).parent.allocate(len, c::RXE_RS_RESOURCE_SRQ)?;
            command.driver = ContextState::of(context).queue_command(&memory);
            check(c::ibv_cmd_create_srq_ex(
                context,
                srq.cast(),
                attr,
                command.as_core(),
                Command::size(memory.is_some() || command.driver.flags != 0),
                response.as_core(),
                Response::SIZE,
            ))?;
            ((*public).pd, (*public).srq_context) = ((*attr).pd, (*attr).srq_context);
            let ring = open_ring(memory, context, &response.driver.mi)
                .inspect_err(|_| _ = c::ibv_cmd_destroy_srq(public))?;
            let granted = (*attr).attr;
            *(*srq).queue.lock() = Some(ReceiveQueue::new(ring, granted.max_wr, granted.max_sge));
        }
        Ok(())
    })
}

/// # Safety
///
/// `srq` and `attr` are valid, and so are the addresses in `driver`.
pub(super) unsafe fn send_modification(
    srq: *mut c::ibv_srq,
    attr: *mut c::ibv_srq_attr,
    mask: c_int,
    driver: c::rxe_rs_modify_srq_cmd,
) -> c_int {
    type Command = Extended<c::ibv_modify_srq, c::rxe_rs_modify_srq_cmd>;
    let mut command = Command {
        driver,
        ..Default::default()
    };
    // SAFETY: The caller vouches for the pointers. rdma_rxe ignores zeros after what it knows.
    unsafe { c::ibv_cmd_modify_srq(srq, attr, mask, command.as_core(), Command::SIZE) }
}

pub(super) unsafe extern "C" fn modify(
    srq: *mut c::ibv_srq,
    attr: *mut c::ibv_srq_attr,
    mask: c_int,
) -> c_int {
    // The command has no response, so the driver writes the place of a new ring here.
    let mut info = c::mminfo::default();
    let command = c::rxe_rs_modify_srq_cmd {
        mmap_info_addr: &raw mut info as u64,
        ..Default::default()
    };
    // SAFETY: By the verbs contract, and the buffers outlive the command.
    code(unsafe {
        let mut queue = (*srq.cast::<Srq>()).queue.lock();
        check(send_modification(srq, attr, mask, command)).and_then(|()| {
            if mask as u32 & c::IBV_SRQ_MAX_WR != 0 {
                // The receives have moved, so the old ring is of no use even if mapping fails.
                let max_sge = queue.take().ok_or(EINVAL)?.max_sge;
                let ring = open_ring(None, (*srq).context, &info)?;
                *queue = Some(ReceiveQueue::new(ring, (*attr).max_wr, max_sge));
            }
            Ok(())
        })
    })
}

pub(super) unsafe extern "C" fn query(srq: *mut c::ibv_srq, attr: *mut c::ibv_srq_attr) -> c_int {
    let mut command = Default::default();
    // SAFETY: By the verbs contract, and the buffer has the given size.
    unsafe { c::ibv_cmd_query_srq(srq, attr, &mut command, size_of::<c::ibv_query_srq>()) }
}

/// Only an XRC queue has a number that a peer can use.
pub(super) unsafe extern "C" fn number(srq: *mut c::ibv_srq, out: *mut u32) -> c_int {
    let srq = srq.cast::<c::verbs_srq>();
    // SAFETY: By the verbs contract.
    unsafe {
        let is_xrc = (*srq).srq_type == c::IBV_SRQT_XRC;
        code(require(is_xrc, EOPNOTSUPP).map(|()| *out = (*srq).srq_num))
    }
}

pub(super) unsafe extern "C" fn destroy(srq: *mut c::ibv_srq) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe {
        let counters = [(Kind::AwaitsAsyncEvents, &raw mut (*srq).events_completed)];
        let command = || c::ibv_cmd_destroy_srq(srq);
        let status = events::destroy(Subject::within((*srq).context), &counters, command);
        release(srq.cast::<Srq>(), status)
    }
}
