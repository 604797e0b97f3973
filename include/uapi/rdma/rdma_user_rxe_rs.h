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
};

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
