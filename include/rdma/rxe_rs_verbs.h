/* SPDX-License-Identifier: GPL-2.0 */
/* What rxe_rs offers to kernel callers beyond <rdma/ib_verbs.h>. */
#ifndef RXE_RS_VERBS_H
#define RXE_RS_VERBS_H

#include <rdma/ib_verbs.h>

enum {
	/* In send_flags: the work request is the start of a struct ib_xrc_wr. */
	IB_SEND_XRC_WR = IB_SEND_RESERVED_START,
};

/* A work request for an XRC_INI QP. The core's work requests cannot name a remote SRQ. */
struct ib_xrc_wr {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_atomic_wr atomic;
	};
	u32 remote_srq_num;
};

#endif /* RXE_RS_VERBS_H */
