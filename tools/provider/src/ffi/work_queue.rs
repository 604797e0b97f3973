// SPDX-License-Identifier: GPL-2.0

//! Receive work queues, and the indirection tables that list them.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Shared;
use super::lock::Lock;
use super::parent::Tenancy;
use super::post::{post_receives, report};
use super::ring::Ring;
use super::{array, c, check, cq, create, release, Extended};
use crate::queue::list_len;
use crate::queue::receive::ReceiveQueue;
use crate::{require, EINVAL};

#[derive(Default)]
#[repr(C)]
pub(super) struct Wq {
    verbs: UnsafeCell<c::ibv_wq>,
    pub(super) queue: Lock<Option<ReceiveQueue>>,
    /// The context's count of alarms when this queue was last found to be in order.
    alarms_seen: AtomicU32,
    tenancy: Tenancy,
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
            let shared = Shared::of(context);
            shared.require(c::RXE_RS_FEATURE_RAW)?;
            // libibverbs follows these pointers without looking at them.
            require(!(*attr).pd.is_null() && !(*attr).cq.is_null(), EINVAL)?;
            (*wq).tenancy = Tenancy::new((*attr).pd);
            (*wq).queue = Lock::new((*wq).tenancy.is_single_threaded());
            let len = Ring::<c::rxe_recv_wqe>::len_for((*attr).max_wr, list_len((*attr).max_sge));
            let memory = (*wq).tenancy.allocate(len, c::RXE_RS_RESOURCE_RQ)?;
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
            let ring = Ring::open(memory, context, &response.driver)
                .inspect_err(|_| _ = c::ibv_cmd_destroy_wq(public))?;
            let max_sge = (*attr).max_sge;
            *(*wq).queue.lock() = Some(ReceiveQueue { ring, max_sge });
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn modify(wq: *mut c::ibv_wq, attr: *mut c::ibv_wq_attr) -> c_int {
    let (mut command, size) = (Default::default(), size_of::<c::ibv_modify_wq>());
    // SAFETY: By the verbs contract, and the buffer has the given size.
    unsafe {
        // The kernel's core refuses these too, but then never lets go of the queue.
        let names = |field| (*attr).attr_mask & field != 0;
        if (names(c::IBV_WQ_ATTR_STATE) && (*attr).wq_state > c::IBV_WQS_ERR)
            || (names(c::IBV_WQ_ATTR_CURR_STATE) && (*attr).curr_wq_state > c::IBV_WQS_ERR)
        {
            return EINVAL.0;
        }
        let status = {
            // The command stores the new state afterwards, and a post may run one at any time.
            let _in_turn = (*wq.cast::<Wq>()).queue.lock();
            c::ibv_cmd_modify_wq(wq, attr, &mut command, size)
        };
        if status == 0 && names(c::IBV_WQ_ATTR_STATE) && (*attr).wq_state == c::IBV_WQS_RESET {
            cq::purge((*wq).cq, (*wq).wq_num);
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
        let failure = post_receives(wq.queue.lock().as_mut(), first);
        let alarms = Shared::of((*public).context).alarms();
        let state = AtomicU32::from_ptr(&raw mut (*public).state).load(Relaxed);
        if state == c::IBV_WQS_ERR || alarms != wq.alarms_seen.load(Relaxed) {
            // No frame makes a failed queue find these. Staying in that state does, and a queue in
            // any other refuses it.
            let mut attr = c::ibv_wq_attr {
                attr_mask: c::IBV_WQ_ATTR_STATE | c::IBV_WQ_ATTR_CURR_STATE,
                wq_state: c::IBV_WQS_ERR,
                curr_wq_state: c::IBV_WQS_ERR,
                ..Default::default()
            };
            modify(public, &mut attr);
            wq.alarms_seen.store(alarms, Relaxed);
        }
        report(failure, bad)
    }
}

pub(super) unsafe extern "C" fn destroy_queue(wq: *mut c::ibv_wq) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe {
        let status = c::ibv_cmd_destroy_wq(wq);
        if status == 0 {
            cq::purge((*wq).cq, (*wq).wq_num);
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
            Shared::of(context).require(c::RXE_RS_FEATURE_RAW)?;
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
