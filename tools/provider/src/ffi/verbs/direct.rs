// SPDX-License-Identifier: GPL-2.0

//! The functions of `rxedv.h`, which programs call without libibverbs in between.
//!
//! The verbs contract holds for them too, except that an object may be another provider's. A ring is
//! one that a query gave, of a queue that has been neither destroyed nor resized since.

use std::ffi::c_int;

use super::ah::ah_number;
use super::context::ContextState;
use super::cq::ring_of;
use super::post::check_send_state;
use super::qp::Qp;
use super::srq::Srq;
use super::work_queue::Wq;
use super::{doorbell, query, register};
use crate::ffi::sys::error::{check, code, require, Result, EINVAL, EOPNOTSUPP};
use crate::ffi::sys::ring::Indices;
use crate::ffi::sys::{c, command};
use crate::queue::receive::ReceiveQueue;

/// Exports functions, each of which must have the signature that the header gives it.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

        const _: unsafe extern "C" fn($($type),*) $(-> $result)? = c::$name;
    )*};
}

/// Runs `action` if `context` is ours and has direct rings, and returns its error number.
///
/// # Safety
///
/// `context` is an open context of any provider.
#[inline(always)]
unsafe fn if_direct(context: *mut c::ibv_context, action: impl FnOnce() -> Result) -> c_int {
    // SAFETY: The caller vouches for it.
    let is_ours = unsafe { register::is_ours((*context).device) };
    // SAFETY: The contexts of our devices are ours.
    let is_direct = is_ours && unsafe { ContextState::of(context) }.is_direct();
    code(require(is_direct, EOPNOTSUPP).and_then(|()| action()))
}

fn describe(queue: &Option<ReceiveQueue>) -> Result<c::rxedv_ring> {
    queue
        .as_ref()
        .map(|queue| queue.ring.describe())
        .ok_or(EINVAL)
}

/// # Safety
///
/// `qp` is one of our queue pairs.
unsafe fn max_message(qp: *mut c::ibv_qp) -> Result<u32> {
    // SAFETY: The caller vouches for it.
    let (kind, context) = unsafe { ((*qp).qp_type, (*qp).context) };
    if kind == c::IBV_QPT_RAW_PACKET {
        // SAFETY: The context outlives its queue pair.
        return command::query_max_frame(unsafe { (*context).cmd_fd });
    }
    let mut port = c::ibv_port_attr::default();
    // SAFETY: As above, and `port` is there to be filled.
    check(unsafe { query::port(context, 1, &mut port) })?;
    Ok(match kind {
        c::IBV_QPT_UD => 128u32.wrapping_shl(port.active_mtu),
        _ => port.max_msg_sz,
    })
}

export! {
    fn rxedv_version(context: *mut c::ibv_context) -> u32 {
        // SAFETY: By the verbs contract.
        match unsafe { if_direct(context, || Ok(())) } {
            0 => c::RXEDV_VERSION,
            _ => 0,
        }
    }

    fn rxedv_query_qp(qp: *mut c::ibv_qp, out: *mut c::rxedv_qp, size: usize) -> c_int {
        // SAFETY: By the verbs contract, and `out` has room for `size` bytes.
        unsafe {
            if_direct((*qp).context, || {
                require(size >= size_of::<c::rxedv_qp>(), EINVAL)?;
                let (max_message, qp) = (max_message(qp)?, &*qp.cast::<Qp>());
                out.cast::<u8>().write_bytes(0, size);
                (*out).max_message = max_message;
                (*out).rq = describe(&qp.receives.lock()).unwrap_or_default();
                if let Some(queue) = &mut qp.sender.lock().queue {
                    queue.max_message = max_message;
                    ((*out).sq, (*out).polling) = (queue.ring.describe(), queue.ring.polling().as_ptr());
                }
                Ok(())
            })
        }
    }

    fn rxedv_query_cq(cq: *mut c::ibv_cq, out: *mut c::rxedv_ring) -> c_int {
        // SAFETY: By the verbs contract.
        unsafe { if_direct((*cq).context, || ring_of(cq).map(|ring| out.write(ring))) }
    }

    fn rxedv_query_srq(srq: *mut c::ibv_srq, out: *mut c::rxedv_ring) -> c_int {
        // SAFETY: By the verbs contract.
        unsafe {
            if_direct((*srq).context, || {
                describe(&(*srq.cast::<Srq>()).queue.lock()).map(|ring| out.write(ring))
            })
        }
    }

    fn rxedv_query_wq(wq: *mut c::ibv_wq, out: *mut c::rxedv_ring) -> c_int {
        // SAFETY: By the verbs contract.
        unsafe {
            if_direct((*wq).context, || {
                describe(&(*wq.cast::<Wq>()).queue.lock()).map(|ring| out.write(ring))
            })
        }
    }

    fn rxedv_query_ah(ah: *mut c::ibv_ah, out: *mut u32) -> c_int {
        // SAFETY: By the verbs contract.
        unsafe { if_direct((*ah).context, || ah_number(ah).map(|number| out.write(number))) }
    }

    fn rxedv_room(ring: *const c::rxedv_ring) -> u32 {
        // SAFETY: It is a ring that a query gave.
        unsafe { Indices::direct(*ring) }.map_or(0, |ring| ring.room())
    }

    fn rxedv_filled(ring: *const c::rxedv_ring) -> u32 {
        // SAFETY: It is a ring that a query gave.
        unsafe { Indices::direct(*ring) }.map_or(0, |ring| ring.filled())
    }

    fn rxedv_produce(ring: *const c::rxedv_ring, count: u32) {
        // SAFETY: It is a ring that a query gave.
        unsafe { Indices::direct(*ring) }.inspect(|ring| ring.produce(count));
    }

    fn rxedv_consume(ring: *const c::rxedv_ring, count: u32) {
        // SAFETY: It is a ring that a query gave.
        unsafe { Indices::direct(*ring) }.inspect(|ring| ring.consume(count));
    }

    fn rxedv_submit(qp: *mut c::ibv_qp, count: u32) -> c_int {
        // SAFETY: By the verbs contract.
        unsafe {
            if_direct((*qp).context, || {
                let qp = &*qp.cast::<Qp>();
                check_send_state(qp)?;
                let mut sender = qp.sender.lock();
                let queue = sender.queue.as_mut().ok_or(EINVAL)?;
                queue.stage_written(count)?;
                let must_ring = queue.publish()?;
                doorbell::unlock_and_ring(qp, sender, must_ring)
            })
        }
    }

    fn rxedv_doorbell(qp: *mut c::ibv_qp) -> c_int {
        // SAFETY: By the verbs contract.
        unsafe { if_direct((*qp).context, || doorbell::ring(&*qp.cast::<Qp>())) }
    }
}
