// SPDX-License-Identifier: GPL-2.0

//! Device contexts: the negotiation with the driver, and the table of verbs.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{c, check, cq, domain, fail, memory, post, qp, srq, Extended};
use crate::{require, Result, EOPNOTSUPP};

const FEATURES: u64 = (c::RXE_RS_FEATURE_XRC | c::RXE_RS_FEATURE_POLLING) as u64;

extern "C" {
    fn free(memory: *mut c_void);
}

/// libibverbs allocates this, filled with zeros.
#[repr(C)]
struct Context {
    verbs: c::verbs_context,
    shared: Shared,
}

/// Our part of a context.
pub(super) struct Shared {
    features: u64,
    /// Counts the signs that some queue pair may have entered the error state.
    alarms: AtomicU32,
}

impl Shared {
    /// # Safety
    ///
    /// `context` is one of ours, and stays open during `'a`.
    #[inline(always)]
    pub(super) unsafe fn of<'a>(context: *mut c::ibv_context) -> &'a Self {
        // SAFETY: The caller vouches that `context` lies within a `Context`.
        unsafe { &(*outer(context)).shared }
    }

    pub(super) fn require_xrc(&self) -> Result {
        require(
            self.features & u64::from(c::RXE_RS_FEATURE_XRC) != 0,
            EOPNOTSUPP,
        )
    }

    #[cold]
    pub(super) fn raise_alarm(&self) {
        self.alarms.fetch_add(1, Relaxed);
    }

    pub(super) fn alarms(&self) -> u32 {
        self.alarms.load(Relaxed)
    }
}

/// Unlike the other public structs, `ibv_context` is the last field of its private one.
fn outer(context: *mut c::ibv_context) -> *mut Context {
    context
        .wrapping_byte_sub(std::mem::offset_of!(c::verbs_context, context))
        .cast()
}

pub(super) unsafe extern "C" fn open(
    device: *mut c::ibv_device,
    file: c_int,
    _private: *mut c_void,
) -> *mut c::verbs_context {
    // SAFETY: libibverbs passes one of our devices and its open file. The null pointer is the offset
    // of `verbs` in `Context`.
    let verbs: *mut c::verbs_context = unsafe {
        let (size, offset) = (size_of::<Context>(), ptr::null_mut());
        c::_verbs_init_and_alloc_context(device, file, size, offset, c::RDMA_DRIVER_RXE).cast()
    };
    if verbs.is_null() {
        return verbs;
    }
    type Command = Extended<c::ibv_get_context, c::rxe_rs_alloc_context_cmd>;
    type Response = Extended<c::ib_uverbs_get_context_resp, c::rxe_rs_alloc_context_resp>;
    let (mut command, mut response) = (Command::default(), Response::default());
    command.driver.features = FEATURES;
    // SAFETY: The context is ours alone so far, and the buffers have the given sizes.
    unsafe {
        let mut ask = |command_size, response_size| {
            let (command, response) = (command.as_core(), response.as_core());
            check(c::ibv_cmd_get_context(
                verbs,
                command,
                command_size,
                response,
                response_size,
            ))
        };
        // Newer versions of rdma_rxe refuse driver data that they do not know.
        let plain = (
            size_of::<c::ibv_get_context>(),
            size_of::<c::ib_uverbs_get_context_resp>(),
        );
        if let Err(error) = ask(Command::SIZE, Response::SIZE).or_else(|_| ask(plain.0, plain.1)) {
            close(&raw mut (*verbs).context);
            return fail(error);
        }
        (*verbs.cast::<Context>()).shared.features = response.driver.features & FEATURES;
        c::verbs_set_ops(verbs, &operations());
    }
    verbs
}

unsafe extern "C" fn close(context: *mut c::ibv_context) {
    // SAFETY: This is the last use of the context, which libibverbs got from `calloc`.
    unsafe {
        c::verbs_uninit_context(outer(context).cast());
        free(outer(context).cast());
    }
}

unsafe extern "C" fn query_device(
    context: *mut c::ibv_context,
    input: *const c::ibv_query_device_ex_input,
    attr: *mut c::ibv_device_attr_ex,
    size: usize,
) -> c_int {
    let mut response = c::ib_uverbs_ex_query_device_resp::default();
    let mut response_size = size_of_val(&response);
    // SAFETY: By the verbs contract. `size` covers `orig_attr`, or else the command fails.
    unsafe {
        let (raw, raw_size) = (&mut response, &mut response_size);
        let status = c::ibv_cmd_query_device_any(context, input, attr, size, raw, raw_size);
        if status == 0 {
            let version = response.base.fw_ver;
            let text = &mut (*attr).orig_attr.fw_ver;
            let parts = [version >> 32, version >> 16, version].map(|part| part as u16);
            let [major, minor, patch] = parts;
            for (to, byte) in text
                .iter_mut()
                .zip(format!("{major}.{minor}.{patch}\0").bytes())
            {
                *to = byte as _;
            }
        }
        status
    }
}

unsafe extern "C" fn query_port(
    context: *mut c::ibv_context,
    port: u8,
    attr: *mut c::ibv_port_attr,
) -> c_int {
    let mut command = c::ibv_query_port::default();
    let size = size_of_val(&command);
    // SAFETY: By the verbs contract, and the buffer has the given size.
    unsafe { c::ibv_cmd_query_port(context, port, attr, &mut command, size) }
}

unsafe extern "C" fn note_event(context: *mut c::ibv_context, _: *mut c::ibv_async_event) {
    // SAFETY: By the verbs contract.
    unsafe { Shared::of(context) }.raise_alarm();
}

/// libibverbs answers the verbs that are left out with `EOPNOTSUPP`.
fn operations() -> c::verbs_context_ops {
    c::verbs_context_ops {
        free_context: Some(close),
        query_device_ex: Some(query_device),
        query_port: Some(query_port),
        async_event: Some(note_event),

        alloc_pd: Some(domain::alloc_pd),
        dealloc_pd: Some(domain::dealloc_pd),
        open_xrcd: Some(domain::open_xrcd),
        close_xrcd: Some(domain::close_xrcd),
        create_ah: Some(domain::create_ah),
        destroy_ah: Some(domain::destroy_ah),

        reg_mr: Some(memory::register),
        rereg_mr: Some(memory::reregister),
        dereg_mr: Some(memory::deregister),
        advise_mr: Some(c::ibv_cmd_advise_mr),
        alloc_mw: Some(memory::alloc_window),
        dealloc_mw: Some(memory::dealloc_window),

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

        create_qp: Some(qp::create_plain),
        create_qp_ex: Some(qp::create_extended),
        open_qp: Some(qp::open),
        modify_qp: Some(qp::modify),
        query_qp: Some(qp::query),
        destroy_qp: Some(qp::destroy),
        attach_mcast: Some(c::ibv_cmd_attach_mcast),
        detach_mcast: Some(c::ibv_cmd_detach_mcast),

        post_send: Some(post::send),
        bind_mw: Some(post::bind_window),
        post_recv: Some(post::receive),
        post_srq_recv: Some(post::shared_receive),
        ..Default::default()
    }
}
