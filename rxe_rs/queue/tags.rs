// SPDX-License-Identifier: GPL-2.0

//! The tag list of a tag-matching SRQ, and the operations of `ibv_post_srq_ops` on it.

use core::mem::size_of;

use kernel::prelude::*;
use kernel::uaccess::{UserPtr, UserSlice};

use super::abi::TagOperation;
use super::cq::{CompletionQueue, Overflow};
use super::cqe::Completion;
use super::limits::{MAX_TAGS, MAX_TAG_OPERATIONS, MAX_TAG_SGE};
use crate::os::random;
use crate::os::rdma::types::{TagFlags, TagOpcode, WcOpcode};
use crate::os::rdma::Sge;
use crate::os::refusal::{refuse, OrRefuse};
use crate::os::sync::bottom_half::{new_spinlock_bh, SpinLockBh};
use crate::os::sync::loan::Loan;
use crate::roce::tags::{Handle, Posting, TagList, TagSlot};
use crate::roce::work::{Receive, Status};

/// The private copy of the SGEs of a tag list entry.
#[derive(Clone, Copy)]
pub(crate) struct TaggedBuffer {
    storage: [Sge; MAX_TAG_SGE],
    count: u32,
}

impl TaggedBuffer {
    pub(crate) fn sges(&self) -> &[Sge] {
        self.storage.get(..self.count as usize).unwrap_or_default()
    }
}

pub(crate) type TagSlots = KVVec<TagSlot<TaggedBuffer>>;

#[pin_data]
pub(crate) struct Tags {
    #[pin]
    pub(crate) list: SpinLockBh<TagList<TagSlots>>,
    /// Takes the completions of list operations, and of all receives.
    pub(crate) cq: Loan<CompletionQueue>,
}

impl Tags {
    pub(crate) fn new(capacity: u32, cq: Loan<CompletionQueue>) -> Result<Pin<KBox<Self>>> {
        let capacity = u16::try_from(capacity)
            .ok()
            .filter(|capacity| (1..=MAX_TAGS).contains(capacity))
            .or_refuse(EINVAL, "the number of tags is zero or above max_num_tags")?;
        let count = TagSlot::<TaggedBuffer>::needed_for(capacity);
        let slots = KVVec::from_elem(TagSlot::EMPTY, count, GFP_KERNEL_ACCOUNT)?;
        let list = new_spinlock_bh!(TagList::new(slots, capacity, random()));
        KBox::pin_init(pin_init!(Self { list <- list, cq }), GFP_KERNEL_ACCOUNT)
    }

    /// Executes the `count` operations at `address` in the calling process, up to the first that is
    /// refused.
    pub(crate) fn operate(&self, address: u64, count: u32) -> Result {
        if count > MAX_TAG_OPERATIONS {
            return Err(refuse(EINVAL, "the operations are more than max_ops"));
        }
        let len = size_of::<TagOperation>().saturating_mul(count as usize);
        let (mut reader, mut writer) =
            UserSlice::new(UserPtr::from_addr(address as usize), len).reader_writer();
        let mut operation = TagOperation::default();
        for _ in 0..count {
            reader.read_slice(operation.as_mut_bytes())?;
            self.apply(&mut operation)?;
            operation.done = 1;
            writer.write_slice(operation.as_bytes())?;
        }
        Ok(())
    }

    fn apply(&self, operation: &mut TagOperation) -> Result {
        let has = |flag| operation.flags.has(flag);
        if !operation
            .flags
            .is_within(TagFlags::SIGNALED | TagFlags::COUNTED)
        {
            return Err(refuse(EINVAL, "a flag of the operation is unknown"));
        }
        let (signaled, counted) = (has(TagFlags::SIGNALED), has(TagFlags::COUNTED));
        let mut list = self.list.lock();
        let (opcode, status) = match operation.opcode {
            TagOpcode::ADD => {
                operation.handle = list
                    .add(posting(operation)?)
                    .or_refuse(ENOMEM, "the tag list is full")?
                    .0;
                (WcOpcode::TM_ADD, Status::Success)
            }
            TagOpcode::DEL => {
                let removed = list.remove(Handle(operation.handle));
                (
                    WcOpcode::TM_DEL,
                    removed.map_or(Status::TagError, |_| Status::Success),
                )
            }
            TagOpcode::SYNC => (WcOpcode::TM_SYNC, Status::Success),
            _ => return Err(refuse(EINVAL, "the operation is unknown")),
        };
        if counted || opcode == WcOpcode::TM_SYNC {
            list.sync(operation.handled);
        }
        if signaled || status != Status::Success {
            // On overflow the CQ raises its own event, and there is no QP to move to the error
            // state.
            let _: Result<(), Overflow> = self.cq.push(Completion::of_tag_operation(
                operation.wr_id,
                opcode,
                status,
                list.wants_sync(),
            ));
        }
        Ok(())
    }
}

fn posting(operation: &TagOperation) -> Result<Posting<TaggedBuffer>> {
    let sges = operation.sges.get(..operation.sge_count as usize);
    Ok(Posting {
        tag: operation.tag,
        mask: operation.mask,
        receive: Receive {
            wr_id: operation.receive_id,
            capacity: Sge::total_len(
                sges.or_refuse(EINVAL, "the entry has more buffers than tm_caps.max_sge")?,
            ),
            defect: None,
        },
        buffer: TaggedBuffer {
            storage: operation.sges,
            count: operation.sge_count,
        },
    })
}
