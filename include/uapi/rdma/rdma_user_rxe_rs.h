/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * What rxe_rs adds to the ABI of <rdma/rdma_user_rxe.h>.
 *
 * Structs only grow, and reserved fields must be zero. Documentation/abi.rst has the details.
 */
#ifndef RDMA_USER_RXE_RS_H
#define RDMA_USER_RXE_RS_H

#include <linux/types.h>

enum rxe_rs_feature {
	/*
	 * XRC domains, SRQs and QPs. In a send WQE of an XRC_INI QP, the field
	 * rxe_send_wr.reserved holds the number of the remote SRQ.
	 */
	RXE_RS_FEATURE_XRC = 1 << 0,
	/*
	 * While the __u32 at RXE_RS_RING_POLLING in a send ring is not zero, the
	 * driver will look at the ring again, and a doorbell may be left out.
	 * Read it after storing the producer index and a full memory barrier.
	 */
	RXE_RS_FEATURE_POLLING = 1 << 1,
};

/* A byte offset in struct rxe_queue_buf: the first word after consumer_index. */
#define RXE_RS_RING_POLLING 260

/* Driver data of the command that opens a context. */
struct rxe_rs_alloc_context_cmd {
	__aligned_u64 features;	/* what the provider can use; unknown bits are ignored */
	__aligned_u64 reserved;
};

/* rdma_rxe does not write this response, so a provider zeroes it first. */
struct rxe_rs_alloc_context_resp {
	__aligned_u64 features;	/* those of the command that the driver has */
	__aligned_u64 reserved;
};

#endif /* RDMA_USER_RXE_RS_H */
