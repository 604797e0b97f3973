// SPDX-License-Identifier: GPL-2.0

//! The largest queues and WQEs that a device accepts, as `ibv_query_device` reports them.

pub(crate) const MAX_WR: u32 = 1 << 20;
pub(crate) const MAX_CQE: u32 = (1 << 19) - 1;
pub(crate) const MAX_SGE: u32 = 32;
pub(crate) const MAX_INLINE: u32 = MAX_SGE * 16;
pub(crate) const MAX_TAGS: u16 = 4096;
pub(crate) const MAX_TAG_SGE: usize = 4;
/// Per command. Tag list operations are synchronous, so none is ever outstanding.
pub(crate) const MAX_TAG_OPERATIONS: u32 = 4096;
