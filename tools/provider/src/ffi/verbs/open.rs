// SPDX-License-Identifier: GPL-2.0

//! Opens and closes device contexts: agrees on features with the driver, and installs the verbs.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::context::{outer, Context};
use super::{
    ah, cq, create_qp, device_memory, events, flow, mr, pd, post, qp, query, srq, tags, work_queue,
    xrcd,
};
use crate::ffi::sys::error::{check, fail, Result, EOPNOTSUPP};
use crate::ffi::sys::object::Extended;
use crate::ffi::sys::{c, command};

const FEATURES: u64 = (c::RXE_RS_FEATURE_XRC
    | c::RXE_RS_FEATURE_POLLING
    | c::RXE_RS_FEATURE_TAGS
    | c::RXE_RS_FEATURE_TIMESTAMPS
    | c::RXE_RS_FEATURE_DEVICE_MEMORY
    | c::RXE_RS_FEATURE_USER_RINGS
    | c::RXE_RS_FEATURE_DIRECT
    | c::RXE_RS_FEATURE_RAW
    | c::RXE_RS_FEATURE_DOORBELL) as u64;

extern "C" {
    fn free(memory: *mut c_void);
}

/// Makes a context, whose features `negotiate` gets from the driver.
///
/// # Safety
///
/// `device` is one of ours, and `file` is its open file, which this takes over.
unsafe fn new_context(
    device: *mut c::ibv_device,
    file: c_int,
    negotiate: impl FnOnce(*mut c::verbs_context) -> Result<u64>,
) -> *mut c::verbs_context {
    // SAFETY: The null pointer is the offset of `verbs` in `Context`, which is ours alone so far.
    unsafe {
        let (size, offset) = (size_of::<Context>(), ptr::null_mut());
        let verbs: *mut c::verbs_context =
            c::_verbs_init_and_alloc_context(device, file, size, offset, c::RDMA_DRIVER_RXE).cast();
        if verbs.is_null() {
            return verbs;
        }
        match negotiate(verbs) {
            Ok(features) => (*verbs.cast::<Context>()).shared.features = features & FEATURES,
            Err(error) => {
                close(&raw mut (*verbs).context);
                return fail(error);
            }
        }
        c::verbs_set_ops(verbs, &operations());
        verbs
    }
}

pub(super) unsafe extern "C" fn open(
    device: *mut c::ibv_device,
    file: c_int,
    _private: *mut c_void,
) -> *mut c::verbs_context {
    type Command = Extended<c::ibv_get_context, c::rxe_rs_alloc_context_cmd>;
    type Response = Extended<c::ib_uverbs_get_context_resp, c::rxe_rs_alloc_context_resp>;
    let (mut command, mut response) = (Command::default(), Response::default());
    command.driver.features = FEATURES;
    // SAFETY: libibverbs passes one of our devices and its file. The buffers have the given sizes.
    unsafe {
        new_context(device, file, |verbs| {
            let mut ask = |extended| {
                let sizes = (Command::size(extended), Response::size(extended));
                let (command, response) = (command.as_core(), response.as_core());
                check(c::ibv_cmd_get_context(
                    verbs, command, sizes.0, response, sizes.1,
                ))
            };
            // That is how a driver refuses a command that it does not know. After any other error,
            // a second try could succeed with none of the features.
            match ask(true) {
                Err(EOPNOTSUPP) => ask(false)?,
                result => result?,
            }
            Ok(response.driver.features)
        })
    }
}

pub(super) unsafe extern "C" fn import(
    device: *mut c::ibv_device,
    file: c_int,
) -> *mut c::verbs_context {
    // SAFETY: libibverbs passes one of our devices and its file.
    unsafe {
        new_context(device, file, |verbs| {
            check(c::ibv_cmd_query_context(
                &raw mut (*verbs).context,
                ptr::null_mut(),
            ))?;
            command::query_features(file)
        })
    }
}

unsafe extern "C" fn close(context: *mut c::ibv_context) {
    // SAFETY: This is the last use of the context, which libibverbs got from `calloc`.
    unsafe {
        c::verbs_uninit_context(outer(context).cast());
        free(outer(context).cast());
    }
}

/// libibverbs answers the verbs that are left out with `EOPNOTSUPP`.
fn operations() -> c::verbs_context_ops {
    c::verbs_context_ops {
        free_context: Some(close),
        query_device_ex: Some(query::device),
        query_port: Some(query::port),
        query_rt_values: Some(query::clock),
        async_event: Some(events::asynchronous),
        cq_event: Some(events::completion),

        alloc_pd: Some(pd::alloc_pd),
        dealloc_pd: Some(pd::dealloc_pd),
        import_pd: Some(pd::import_pd),
        unimport_pd: Some(pd::unimport_pd),
        alloc_parent_domain: Some(pd::alloc_parent),
        alloc_td: Some(pd::alloc_td),
        dealloc_td: Some(pd::dealloc_td),
        open_xrcd: Some(xrcd::open),
        close_xrcd: Some(xrcd::close),
        create_ah: Some(ah::create_ah),
        destroy_ah: Some(ah::destroy_ah),

        reg_mr: Some(mr::register),
        rereg_mr: Some(mr::reregister),
        dereg_mr: Some(mr::deregister),
        import_mr: Some(mr::import),
        unimport_mr: Some(mr::unimport),
        advise_mr: Some(c::ibv_cmd_advise_mr),
        alloc_mw: Some(mr::alloc_window),
        dealloc_mw: Some(mr::dealloc_window),

        alloc_dm: Some(device_memory::allocate),
        free_dm: Some(device_memory::free),
        import_dm: Some(device_memory::import),
        unimport_dm: Some(device_memory::unimport),
        reg_dm_mr: Some(device_memory::register),

        create_cq: Some(cq::create_plain),
        create_cq_ex: Some(cq::create_extended),
        resize_cq: Some(cq::resize),
        destroy_cq: Some(cq::destroy),
        poll_cq: Some(cq::poll),
        req_notify_cq: Some(c::ibv_cmd_req_notify_cq),

        create_srq: Some(srq::create_plain),
        create_srq_ex: Some(srq::create_extended),
        modify_srq: Some(srq::modify),
        query_srq: Some(srq::query),
        get_srq_num: Some(srq::number),
        destroy_srq: Some(srq::destroy),

        create_qp: Some(create_qp::create_plain),
        create_qp_ex: Some(create_qp::create_extended),
        open_qp: Some(create_qp::open),
        modify_qp: Some(qp::modify),
        query_qp: Some(qp::query),
        destroy_qp: Some(qp::destroy),
        attach_mcast: Some(c::ibv_cmd_attach_mcast),
        detach_mcast: Some(c::ibv_cmd_detach_mcast),

        create_wq: Some(work_queue::create_queue),
        modify_wq: Some(work_queue::modify),
        destroy_wq: Some(work_queue::destroy_queue),
        create_rwq_ind_table: Some(work_queue::create_table),
        destroy_rwq_ind_table: Some(work_queue::destroy_table),
        create_flow: Some(flow::create_rule),
        destroy_flow: Some(flow::destroy_rule),

        post_send: Some(post::send),
        bind_mw: Some(post::bind_window),
        post_recv: Some(post::receive),
        post_srq_recv: Some(post::shared_receive),
        post_srq_ops: Some(tags::post),
        ..Default::default()
    }
}
