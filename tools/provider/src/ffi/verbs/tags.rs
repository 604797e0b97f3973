// SPDX-License-Identifier: GPL-2.0

//! Operations on a tag list. The driver has carried each out when its command returns.

use std::ffi::c_int;

use super::post::report;
use super::srq;
use crate::ffi::sys::error::{Errno, Result, EINVAL};
use crate::ffi::sys::object::{array, Extended};
use crate::ffi::sys::{c, command};

/// How many operations of a list share a command.
const BATCH: usize = 16;

// These values pass between the program and the driver without translation.
const _: () = {
    assert!(
        c::RXE_RS_WC_TM_ADD == c::IBV_WC_TM_ADD && c::RXE_RS_WC_TM_NO_TAG == c::IBV_WC_TM_NO_TAG
    );
    assert!(
        c::RXE_RS_WC_TM_SYNC_REQ == c::IBV_WC_TM_SYNC_REQ
            && c::RXE_RS_WC_TM_MATCH == c::IBV_WC_TM_MATCH
    );
    assert!(c::RXE_RS_WC_TM_DATA_VALID == c::IBV_WC_TM_DATA_VALID);
    assert!(c::RXE_RS_TAG_DEL == c::IBV_WR_TAG_DEL && c::RXE_RS_TAG_SYNC == c::IBV_WR_TAG_SYNC);
    assert!(
        c::RXE_RS_TAG_SIGNALED == c::IBV_OPS_SIGNALED
            && c::RXE_RS_TAG_COUNTED == c::IBV_OPS_TM_SYNC
    );
};

/// # Safety
///
/// If `wr` is an addition, its list of buffers is valid.
unsafe fn encode(wr: &c::ibv_ops_wr) -> Result<c::rxe_rs_tag_op> {
    let mut operation = c::rxe_rs_tag_op {
        wr_id: wr.wr_id,
        opcode: wr.opcode,
        flags: wr.flags as u32,
        ..Default::default()
    };
    // The program need not set the fields that an operation has no use for.
    if wr.opcode == c::IBV_WR_TAG_DEL {
        operation.handle = wr.tm.handle;
    }
    if wr.opcode == c::IBV_WR_TAG_SYNC || operation.flags & c::IBV_OPS_TM_SYNC != 0 {
        operation.unexpected_cnt = wr.tm.unexpected_cnt;
    }
    if wr.opcode == c::IBV_WR_TAG_ADD {
        let add = &wr.tm.add;
        // SAFETY: The caller vouches for it.
        let list = unsafe { array(add.sg_list, add.num_sge) }?;
        let room = operation.sge.get_mut(..list.len()).ok_or(EINVAL)?;
        for (to, from) in room.iter_mut().zip(list) {
            (to.addr, to.length, to.lkey) = (from.addr, from.length, from.lkey);
        }
        (operation.num_sge, operation.recv_wr_id) = (list.len() as u32, add.recv_wr_id);
        (operation.tag, operation.mask) = (add.tag, add.mask);
    }
    Ok(operation)
}

/// Has the driver carry out operations on a tag list.
///
/// # Safety
///
/// `srq` is valid, and so is the array that `driver` names.
unsafe fn operate(srq: *mut c::ibv_srq, driver: c::rxe_rs_modify_srq_cmd) -> Result {
    // SAFETY: The caller vouches for the pointers.
    unsafe {
        let core = c::ib_uverbs_modify_srq {
            srq_handle: (*srq).handle,
            ..Default::default()
        };
        command::write::<_, ()>(
            (*(*srq).context).cmd_fd,
            c::IB_USER_VERBS_CMD_MODIFY_SRQ,
            Extended { core, driver },
            || srq::send_modification(srq, &mut Default::default(), 0, driver),
        )
    }
}

/// Carries out a batch from `*next` on, and moves that to the first operation that is not done.
///
/// # Safety
///
/// The arguments are as `ibv_post_srq_ops` requires.
unsafe fn run_batch(srq: *mut c::ibv_srq, next: &mut *mut c::ibv_ops_wr) -> Result {
    let mut batch = [const { std::mem::MaybeUninit::uninit() }; BATCH];
    let (mut count, mut wr, mut refusal) = (0u32, *next, Ok(()));
    // SAFETY: The caller vouches for the list. The first `count` of the batch are initialised, and
    // outlive the command.
    unsafe {
        for place in &mut batch {
            let Some(current) = wr.as_ref() else { break };
            refusal = encode(current).map(|operation| _ = place.write(operation));
            if refusal.is_err() {
                break;
            }
            (count, wr) = (count.wrapping_add(1), current.next);
        }
        let command = c::rxe_rs_modify_srq_cmd {
            ops_addr: batch.as_mut_ptr() as u64,
            num_ops: count,
            ..Default::default()
        };
        let result = operate(srq, command);
        let operations = array(batch.as_ptr().cast::<c::rxe_rs_tag_op>(), count)?;
        for operation in operations
            .iter()
            .take_while(|operation| operation.done != 0)
        {
            if operation.opcode == c::IBV_WR_TAG_ADD {
                (**next).tm.handle = operation.handle;
            }
            *next = (**next).next;
        }
        result.and(refusal)
    }
}

pub(super) unsafe extern "C" fn post(
    srq: *mut c::ibv_srq,
    mut next: *mut c::ibv_ops_wr,
    bad: *mut *mut c::ibv_ops_wr,
) -> c_int {
    // SAFETY: By the verbs contract.
    unsafe {
        let matches_tags = (*srq.cast::<c::verbs_srq>()).srq_type == c::IBV_SRQT_TM;
        let mut failure: Option<Errno> = (!matches_tags).then_some(EINVAL);
        while failure.is_none() && !next.is_null() {
            failure = run_batch(srq, &mut next).err();
        }
        report(failure.map(|error| (next, error)), bad)
    }
}
