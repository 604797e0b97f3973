// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues: `struct ib_srq`, in its basic, XRC and tag-matching types.

use kernel::prelude::*;

use super::callers::{OpenLedger, Place, Queue};
use super::cq;
use super::device::{callers, driver};
use super::domain::{PdObject, XrcdObject};
use super::object::{errno, raise, with_handle, Handle, Object, WithHandle};
use super::post::post_receives;
use super::types::{SrqAttr, SrqMask};
use super::{Driver, SgeList, Udata};
use crate::os::bindings::{self, ib_recv_wr, ib_srq, ib_udata};
use crate::os::sync::loan::Loan;

/// An `enum ib_srq_type`, with its part of `struct ib_srq_ext`.
pub(crate) enum SrqKind<'a, D: Driver> {
    Basic,
    Xrc(&'a D::Xrcd, &'a D::Cq),
    TagMatching { max_tags: u32, cq: &'a D::Cq },
}

/// A `struct ib_srq_init_attr`.
pub(crate) struct SrqInit<'a, D: Driver> {
    pub(crate) pd: &'a D::Pd,
    pub(crate) kind: SrqKind<'a, D>,
    /// The requested sizes, which the driver sets to the actual ones.
    pub(crate) attr: &'a mut SrqAttr,
    pub(crate) handle: Loan<SrqHandle>,
}

/// A shared receive queue.
pub(crate) trait SrqOps<D: Driver>: Sized + Send + Sync {
    fn create(device: &D, init: SrqInit<'_, D>, udata: Option<Udata<'_>>) -> Result<Self>;

    /// The number by which XRC requests name the queue.
    fn number(&self) -> u32;

    fn modify(&self, device: &D, attr: &SrqAttr, mask: SrqMask, udata: Option<Udata<'_>>)
        -> Result;

    fn query(&self) -> SrqAttr;

    /// Queues a kernel caller's request. Called with interrupts off.
    fn post(&self, request: &SgeList<'_>) -> Result;
}

/// Calls an SRQ's event handler.
pub(crate) type SrqHandle = Handle<ib_srq>;

impl SrqHandle {
    pub(crate) fn limit_reached(&self) {
        raise!(self, srq, srq_context, bindings::IB_EVENT_SRQ_LIMIT_REACHED);
    }

    pub(crate) fn failed(&self) {
        raise!(self, srq, srq_context, bindings::IB_EVENT_SRQ_ERR);
    }
}

/// A kernel caller's SRQ has a ledger.
pub(super) type SrqObject<D> =
    Object<ib_srq, WithHandle<ib_srq, (<D as Driver>::Srq, Option<OpenLedger>)>>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_srq = SrqObject::<D>::SIZE;
    ops.create_srq = Some(create_srq::<D>);
    ops.modify_srq = Some(modify_srq::<D>);
    ops.query_srq = Some(query_srq::<D>);
    ops.post_srq_recv = Some(post_srq_recv::<D>);
    ops.destroy_srq = Some(SrqObject::<D>::destroy_op_with);
}

unsafe extern "C" fn create_srq<D: Driver>(
    srq: *mut ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The core passes a new object of our size, with its device, PD and type set, and
    // the completion queue if the type has one. For XRC it sets the domain, or null.
    let create = |handle| unsafe {
        let cq = || cq::for_queue::<D>((*srq).ext.cq).ok_or(EINVAL);
        let kind = match (*srq).srq_type {
            bindings::IB_SRQT_BASIC => SrqKind::Basic,
            bindings::IB_SRQT_XRC => SrqKind::Xrc(
                XrcdObject::<D>::get_optional((*srq).ext.__bindgen_anon_1.xrc.xrcd)
                    .ok_or(EINVAL)?,
                cq()?,
            ),
            bindings::IB_SRQT_TM => SrqKind::TagMatching {
                max_tags: (*init).ext.__bindgen_anon_1.tag_matching.max_num_tags,
                cq: cq()?,
            },
            _ => return Err(EOPNOTSUPP),
        };
        let attr = &mut (*init).attr;
        let init = SrqInit {
            pd: &**PdObject::<D>::get((*srq).pd),
            kind,
            attr,
            handle,
        };
        let data = D::Srq::create(driver((*srq).device), init, Udata::from_raw(udata))?;
        let (mut source, mut cq) = (srq.addr(), None);
        if (*srq).srq_type == bindings::IB_SRQT_XRC {
            let xrc = &mut (*srq).ext.__bindgen_anon_1.xrc;
            xrc.srq_num = data.number();
            (source, cq) = (xrc.xrcd.addr(), cq::lend::<D>((*srq).ext.cq));
        }
        let place = Place {
            number: Queue::Shared.ledger(data.number()),
            qp: None,
            source,
            cq,
        };
        let (lkey, size) = ((*(*srq).pd).local_dma_lkey, (attr.max_wr, attr.max_sge));
        let open = || callers::<D>((*srq).device).open(place, lkey, size);
        let ledger = udata.is_null().then(open);
        Ok((data, ledger.transpose()?))
    };
    // SAFETY: As above. The data is destroyed before the SRQ is freed.
    unsafe { SrqObject::<D>::create("create_srq", srq, || with_handle(srq, (), create)) }
}

unsafe extern "C" fn modify_srq<D: Driver>(
    srq: *mut ib_srq,
    attr: *mut SrqAttr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue, and has set the attributes that the mask names.
    errno("modify_srq", unsafe {
        let given = |bit, field: *const u32| if mask & bit != 0 { *field } else { 0 };
        let attr = SrqAttr {
            max_wr: given(bindings::IB_SRQ_MAX_WR, &raw const (*attr).max_wr),
            srq_limit: given(bindings::IB_SRQ_LIMIT, &raw const (*attr).srq_limit),
            max_sge: 0,
        };
        let WithHandle((data, ledger), handle) = SrqObject::<D>::get(srq);
        let device = driver((*srq).device);
        handle.enable();
        // The ledger grows first, so that its failure changes nothing. The driver refuses a size
        // above the limit, and may round any other up as the ledger does.
        let fits = i64::from(attr.max_wr) <= (*(*srq).device).attrs.max_srq_wr.into();
        let ledger = ledger.as_ref().filter(|_| fits);
        ledger
            .map_or(Ok(()), |(_, ledger)| ledger.grow(attr.max_wr))
            .and_then(|()| data.modify(device, &attr, SrqMask(mask), Udata::from_raw(udata)))
    })
}

unsafe extern "C" fn query_srq<D: Driver>(srq: *mut ib_srq, attr: *mut SrqAttr) -> c_int {
    // SAFETY: The core passes a live queue, and room for the result.
    unsafe { attr.write(SrqObject::<D>::get(srq).0 .0.query()) };
    0
}

unsafe extern "C" fn post_srq_recv<D: Driver>(
    srq: *mut ib_srq,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: The caller passes a live queue.
    let WithHandle((data, ledger), _) = unsafe { SrqObject::<D>::get(srq) };
    let ledger = ledger.as_ref().map(|(_, ledger)| &**ledger);
    // SAFETY: The caller passes a valid list, and room for `bad`.
    unsafe { post_receives(ledger, first, bad, |wr| data.post(wr)) }
}
