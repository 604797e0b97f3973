// SPDX-License-Identifier: GPL-2.0

//! Receive work queues, and the indirection tables that list them.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::context::{open_ring, ContextState};
use super::cq;
use super::events;
use super::pd::ParentRef;
use super::post::{post_receives, report};
use super::strict::Subject;
use crate::ffi::sys::c;
use crate::ffi::sys::error::{check, require, EINVAL};
use crate::ffi::sys::lock::Lock;
use crate::ffi::sys::object::{array, create, release, Extended};
use crate::ffi::sys::ring::Ring;
use crate::queue::receive::ReceiveQueue;
use crate::queue::sge::list_len;
use crate::strict::note::Kind;

#[derive(Default)]
#[repr(C)]
pub(super) struct Wq {
    verbs: UnsafeCell<c::ibv_wq>,
    pub(super) queue: Lock<Option<ReceiveQueue>>,
    /// The context's count of errors when this queue was last found not to be in error.
    errors_seen: AtomicU32,
    parent: ParentRef,
}

pub(super) unsafe extern "C" fn create_queue(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_wq_init_attr,
) -> *mut c::ibv_wq {
    type Command = Extended<c::ibv_create_wq, c::rxe_rs_create_queue_cmd>;
    type Response = Extended<c::ib_uverbs_ex_create_wq_resp, c::mminfo>;
    create(Wq::default(), |wq| {
        let (mut command, mut response) = (Command::default(), Response::default());
        let public = wq.cast::<c::ibv_wq>();
        // SAFETY: By the verbs contract and that of `create`, and the buffers have the given sizes.
        unsafe {
            let shared = ContextState::of(context);
            shared.require(c::RXE_RS_FEATURE_RAW)?;
            // libibverbs follows these pointers without looking at them.
            require(!(*attr).pd.is_null() && !(*attr).cq.is_null(), EINVAL)?;
            (*wq).parent = ParentRef::new((*attr).pd);
            (*wq).queue = Lock::new((*wq).parent.is_single_threaded());
            let len = Ring::<c::rxe_recv_wqe>::len_for((*attr).max_wr, list_len((*attr).max_sge));
            let memory = (*wq).parent.allocate(len, c::RXE_RS_RESOURCE_RQ)?;
            command.driver = shared.queue_command(&memory);
            check(c::ibv_cmd_create_wq(
                context,
                attr,
                public,
                command.as_core(),
                Command::SIZE,
                response.as_core(),
                Response::SIZE,
            ))?;
            (*public).post_recv = Some(post);
            let ring = open_ring(memory, context, &response.driver)
                .inspect_err(|_| _ = c::ibv_cmd_destroy_wq(public))?;
            *(*wq).queue.lock() = Some(ReceiveQueue::new(ring, (*attr).max_wr, (*attr).max_sge));
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn modify(wq: *mut c::ibv_wq, attr: *mut c::ibv_wq_attr) -> c_int {
    let (mut command, size) = (Default::default(), size_of::<c::ibv_modify_wq>());
    // SAFETY: By the verbs contract, and the buffer has the given size.
    unsafe {
        // The kernel's core refuses these too, but then leaks its reference to the queue.
        let names = |field| (*attr).attr_mask & field != 0;
        if (names(c::IBV_WQ_ATTR_STATE) && (*attr).wq_state > c::IBV_WQS_ERR)
            || (names(c::IBV_WQ_ATTR_CURR_STATE) && (*attr).curr_wq_state > c::IBV_WQS_ERR)
        {
            return EINVAL.0;
        }
        let status = {
            // libibverbs stores the new state after the command, and `post` may send one too.
            let _in_turn = (*wq.cast::<Wq>()).queue.lock();
            c::ibv_cmd_modify_wq(wq, attr, &mut command, size)
        };
        if status == 0 && names(c::IBV_WQ_ATTR_STATE) && (*attr).wq_state == c::IBV_WQS_RESET {
            cq::purge((*wq).cq, (*wq).wq_num, false);
        }
        status
    }
}

unsafe extern "C" fn post(
    public: *mut c::ibv_wq,
    first: *mut c::ibv_recv_wr,
    bad: *mut *mut c::ibv_recv_wr,
) -> c_int {
    // SAFETY: By the verbs contract. Other threads only store whole values to the state.
    unsafe {
        let wq = &*public.cast::<Wq>();
        let subject = || Subject::within((*public).context);
        let failure = post_receives(wq.queue.lock().as_mut(), first, subject);
        let errors = ContextState::of((*public).context).errors();
        let state = AtomicU32::from_ptr(&raw mut (*public).state).load(Relaxed);
        if state == c::IBV_WQS_ERR || errors != wq.errors_seen.load(Relaxed) {
            // A work queue has no doorbell, but modifying it from ERR to ERR flushes the new
            // receives at once. In any other state the driver refuses that, which does no harm.
            let mut attr = c::ibv_wq_attr {
                attr_mask: c::IBV_WQ_ATTR_STATE | c::IBV_WQ_ATTR_CURR_STATE,
                wq_state: c::IBV_WQS_ERR,
                curr_wq_state: c::IBV_WQS_ERR,
                ..Default::default()
            };
            modify(public, &mut attr);
            wq.errors_seen.store(errors, Relaxed);
        }
        report(failure, bad)
    }
}

pub(super) unsafe extern "C" fn destroy_queue(wq: *mut c::ibv_wq) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe {
        let counters = [(Kind::AwaitsAsyncEvents, &raw mut (*wq).events_completed)];
        let command = || c::ibv_cmd_destroy_wq(wq);
        let status = events::destroy(Subject::within((*wq).context), &counters, command);
        if status == 0 {
            cq::purge((*wq).cq, (*wq).wq_num, false);
        }
        release(wq.cast::<Wq>(), status)
    }
}

pub(super) unsafe extern "C" fn create_table(
    context: *mut c::ibv_context,
    attr: *mut c::ibv_rwq_ind_table_init_attr,
) -> *mut c::ibv_rwq_ind_table {
    create(c::ibv_rwq_ind_table::default(), |table| {
        let mut response = Default::default();
        let size = size_of_val(&response);
        // SAFETY: By the verbs contract, and the buffer has the given size.
        unsafe {
            ContextState::of(context).require(c::RXE_RS_FEATURE_RAW)?;
            // libibverbs would put a command of any size on the stack.
            let log_len = (*attr).log_ind_tbl_size;
            require(log_len <= c::IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE, EINVAL)?;
            let queues = array((*attr).ind_tbl, 1u32.wrapping_shl(log_len))?;
            require(queues.iter().all(|wq| !wq.is_null()), EINVAL)?;
            check(c::ibv_cmd_create_rwq_ind_table(
                context,
                attr,
                table,
                &mut response,
                size,
            ))
        }
    })
}

pub(super) unsafe extern "C" fn destroy_table(table: *mut c::ibv_rwq_ind_table) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe { release(table, c::ibv_cmd_destroy_rwq_ind_table(table)) }
}
