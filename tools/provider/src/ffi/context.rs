// SPDX-License-Identifier: GPL-2.0

//! Device contexts: the negotiation with the driver, and the table of verbs.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::parent::Allocation;
use super::{
    c, check, cq, device_memory, domain, fail, flow, memory, method, parent, post, qp, srq, tags,
    work_queue, Extended,
};
use crate::{require, Result, EINVAL, EOPNOTSUPP};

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

    pub(super) fn require(&self, feature: c::rxe_rs_feature) -> Result {
        require(self.features & u64::from(feature) != 0, EOPNOTSUPP)
    }

    /// Where the driver has direct rings, all are.
    #[inline(always)]
    pub(super) fn is_direct(&self) -> bool {
        self.require(c::RXE_RS_FEATURE_DIRECT).is_ok()
    }

    pub(super) fn queue_flags(&self) -> u64 {
        if self.is_direct() {
            c::RXE_RS_QUEUE_DIRECT.into()
        } else {
            0
        }
    }

    /// The driver's part of the command for a queue with one ring.
    pub(super) fn queue_command(&self, memory: &Option<Allocation>) -> c::rxe_rs_create_queue_cmd {
        c::rxe_rs_create_queue_cmd {
            ring: Allocation::place(memory),
            flags: self.queue_flags(),
        }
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

/// Makes a context, whose features `negotiate` gets from the driver.
///
/// # Safety
///
/// `device` is one of ours, and `file` is its open file, which this takes over.
unsafe fn create(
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
        create(device, file, |verbs| {
            let mut ask = |extended| {
                let sizes = (Command::size(extended), Response::size(extended));
                let (command, response) = (command.as_core(), response.as_core());
                check(c::ibv_cmd_get_context(
                    verbs, command, sizes.0, response, sizes.1,
                ))
            };
            ask(true).or_else(|_| ask(false))?;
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
        create(device, file, |verbs| {
            check(c::ibv_cmd_query_context(
                &raw mut (*verbs).context,
                ptr::null_mut(),
            ))?;
            method::query_features(file)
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

unsafe extern "C" fn query_device(
    context: *mut c::ibv_context,
    input: *const c::ibv_query_device_ex_input,
    attr: *mut c::ibv_device_attr_ex,
    size: usize,
) -> c_int {
    if size < size_of::<c::ibv_device_attr>() {
        return EINVAL.0;
    }
    // Only the extended command reaches the driver, which reports what this context has agreed on.
    let mut all = c::ibv_device_attr_ex::default();
    let mut response = c::ib_uverbs_ex_query_device_resp::default();
    let (all_size, mut response_size) = (size_of_val(&all), size_of_val(&response));
    // SAFETY: By the verbs contract, and the buffers have the given sizes.
    unsafe {
        let (raw, raw_size) = (&mut response, &mut response_size);
        let status = c::ibv_cmd_query_device_any(context, input, &mut all, all_size, raw, raw_size);
        if status != 0 {
            return status;
        }
        let version = response.base.fw_ver;
        let [major, minor, patch] = [version >> 32, version >> 16, version].map(|part| part as u16);
        let text = format!("{major}.{minor}.{patch}\0");
        for (to, byte) in all.orig_attr.fw_ver.iter_mut().zip(text.bytes()) {
            *to = byte as _;
        }
        // The core's response has no place for these two.
        if Shared::of(context).require(c::RXE_RS_FEATURE_RAW).is_ok() {
            all.rss_caps.rx_hash_function = c::RXE_RS_HASH_TOEPLITZ as u8;
            all.rss_caps.rx_hash_fields_mask = flow::HASH_FIELDS;
        }
        let attr = attr.cast::<u8>();
        attr.write_bytes(0, size);
        attr.copy_from((&raw const all).cast(), size.min(all_size));
    }
    0
}

pub(super) unsafe extern "C" fn query_port(
    context: *mut c::ibv_context,
    port: u8,
    attr: *mut c::ibv_port_attr,
) -> c_int {
    let mut command = c::ibv_query_port::default();
    let size = size_of_val(&command);
    // SAFETY: By the verbs contract, and the buffer has the given size.
    unsafe { c::ibv_cmd_query_port(context, port, attr, &mut command, size) }
}

/// As with hardware, the clock's ticks are all in `tv_nsec`.
unsafe extern "C" fn query_clock(
    context: *mut c::ibv_context,
    values: *mut c::ibv_values_ex,
) -> c_int {
    // SAFETY: By the verbs contract.
    let (shared, values) = unsafe { (Shared::of(context), &mut *values) };
    super::code(shared.require(c::RXE_RS_FEATURE_TIMESTAMPS).and_then(|()| {
        require(
            values.comp_mask & !c::IBV_VALUES_MASK_RAW_CLOCK == 0,
            EINVAL,
        )?;
        let clock = &mut values.raw_clock;
        // SAFETY: `clock` is there to be written.
        unsafe { c::clock_gettime(c::CLOCK_MONOTONIC as _, clock) };
        let seconds = std::mem::take(&mut clock.tv_sec);
        clock.tv_nsec = seconds
            .wrapping_mul(1_000_000_000)
            .wrapping_add(clock.tv_nsec);
        Ok(())
    }))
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
        query_rt_values: Some(query_clock),
        async_event: Some(note_event),

        alloc_pd: Some(domain::alloc_pd),
        dealloc_pd: Some(domain::dealloc_pd),
        import_pd: Some(domain::import_pd),
        unimport_pd: Some(domain::unimport_pd),
        alloc_parent_domain: Some(parent::alloc_parent),
        alloc_td: Some(parent::alloc_td),
        dealloc_td: Some(parent::dealloc_td),
        open_xrcd: Some(domain::open_xrcd),
        close_xrcd: Some(domain::close_xrcd),
        create_ah: Some(domain::create_ah),
        destroy_ah: Some(domain::destroy_ah),

        reg_mr: Some(memory::register),
        rereg_mr: Some(memory::reregister),
        dereg_mr: Some(memory::deregister),
        import_mr: Some(memory::import),
        unimport_mr: Some(memory::unimport),
        advise_mr: Some(c::ibv_cmd_advise_mr),
        alloc_mw: Some(memory::alloc_window),
        dealloc_mw: Some(memory::dealloc_window),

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

        create_qp: Some(qp::create_plain),
        create_qp_ex: Some(qp::create_extended),
        open_qp: Some(qp::open),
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
