// SPDX-License-Identifier: GPL-2.0

//! Commands that the provider sends to the kernel itself, without libibverbs: the driver's own ioctl
//! methods, and those of the core's commands that are on the data path.

use std::ffi::c_int;
use std::ptr;

use super::c;
use super::error::{check, last_error, Errno, Result};

#[repr(C)]
struct Command<const N: usize> {
    header: c::ib_uverbs_ioctl_hdr,
    attrs: [c::ib_uverbs_attr; N],
}

fn attribute(id: u32, len: usize, data: u64) -> c::ib_uverbs_attr {
    let mut attr = c::ib_uverbs_attr {
        attr_id: id as u16,
        len: len as u16,
        flags: c::UVERBS_ATTR_F_MANDATORY as u16,
        ..Default::default()
    };
    attr.__bindgen_anon_1.data = data;
    attr
}

fn output<T>(id: u32, place: &mut T) -> c::ib_uverbs_attr {
    attribute(id, size_of::<T>(), ptr::from_mut(place) as u64)
}

/// # Safety
///
/// Each output among `attrs` is valid for writes, and takes any bytes.
unsafe fn invoke<const N: usize>(
    device: c_int,
    (object, method): (u32, u32),
    attrs: [c::ib_uverbs_attr; N],
) -> Result {
    let header = c::ib_uverbs_ioctl_hdr {
        length: size_of::<Command<N>>() as u16,
        object_id: object as u16,
        method_id: method as u16,
        num_attrs: N as u16,
        driver_id: c::RDMA_DRIVER_RXE,
        ..Default::default()
    };
    // SAFETY: The command has the length that it states, and the caller vouches for the outputs.
    match unsafe {
        c::ioctl(
            device,
            c::RXE_RS_VERBS_IOCTL,
            &mut Command { header, attrs },
        )
    } {
        0 => Ok(()),
        _ => Err(last_error()),
    }
}

fn query_context<T: Default + Into<u64>>(device: c_int, attribute: u32) -> Result<T> {
    let mut value = T::default();
    let method = (c::UVERBS_OBJECT_DEVICE, c::UVERBS_METHOD_QUERY_CONTEXT);
    // SAFETY: The output is an integer that outlives the call.
    unsafe { invoke(device, method, [output(attribute, &mut value)]) }.map(|()| value)
}

/// The features that the context behind `device` was opened with.
pub(crate) fn query_features(device: c_int) -> Result<u64> {
    query_context(device, c::RXE_RS_ATTR_QUERY_CONTEXT_FEATURES)
}

pub(crate) fn query_max_frame(device: c_int) -> Result<u32> {
    query_context(device, c::RXE_RS_ATTR_QUERY_CONTEXT_MAX_FRAME)
}

#[inline]
pub(crate) fn ring_doorbell(device: c_int, qp_handle: u32) -> Result {
    let method = (c::UVERBS_OBJECT_QP, c::RXE_RS_METHOD_QP_DOORBELL);
    let qp = attribute(c::RXE_RS_ATTR_QP_DOORBELL_HANDLE, 0, qp_handle.into());
    // SAFETY: There is no output.
    unsafe { invoke(device, method, [qp]) }
}

pub(crate) fn query_device_memory(device: c_int, handle: u32) -> Result<c::mminfo> {
    let mut info = c::mminfo::default();
    let attrs = [
        attribute(c::RXE_RS_ATTR_DM_QUERY_HANDLE, 0, handle.into()),
        output(c::RXE_RS_ATTR_DM_QUERY_INFO, &mut info),
    ];
    // SAFETY: The output is a struct of integers that outlives the call.
    unsafe {
        invoke(
            device,
            (c::UVERBS_OBJECT_DM, c::RXE_RS_METHOD_DM_QUERY),
            attrs,
        )
    }
    .map(|()| info)
}

#[repr(C)]
struct WriteCommand<Body> {
    header: c::ib_uverbs_cmd_hdr,
    body: Body,
}

const fn words<T>() -> u16 {
    (size_of::<T>() / 4) as u16
}

/// Sends a command of the core through write(), which is faster than its ioctl, the `fallback`.
///
/// # Safety
///
/// The addresses in `body` are valid for what the command `number`, which answers with a
/// `Response`, does with them.
#[inline(always)]
pub(crate) unsafe fn write<Body, Response>(
    device: c_int,
    number: u32,
    body: Body,
    fallback: impl FnOnce() -> c_int,
) -> Result {
    let header = c::ib_uverbs_cmd_hdr {
        command: number,
        in_words: words::<WriteCommand<Body>>(),
        out_words: words::<Response>(),
    };
    let command = WriteCommand { header, body };
    // SAFETY: The command has the given size, and the caller vouches for the rest.
    if unsafe {
        c::write(
            device,
            ptr::from_ref(&command).cast(),
            size_of_val(&command),
        )
    } >= 0
    {
        return Ok(());
    }
    match last_error() {
        // The kernel refuses write() once the credentials have changed. The slower ioctl works.
        Errno(error) if error as u32 == c::EACCES => check(fallback()),
        error => Err(error),
    }
}
