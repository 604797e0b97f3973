/* SPDX-License-Identifier: GPL-2.0 */
/* Putting an endpoint on a tag-matching SRQ. */
#ifndef TAGGED_H
#define TAGGED_H

#include <endian.h>
#include <infiniband/tm_types.h>

#include "endpoint.h"

/* Makes an SRQ that completes into the endpoint's receive queue, which becomes a CQ with tags. */
static inline struct ibv_srq *create_tag_srq(struct endpoint *end, struct ibv_pd *pd, uint32_t tags)
{
	struct ibv_cq_init_attr_ex cq = {
		.cqe = 1000,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_TM_INFO,
	};
	struct ibv_srq_init_attr_ex attr = {
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = pd,
		.attr = { .max_wr = 16, .max_sge = 1 },
		.tm_cap = { .max_num_tags = tags, .max_ops = 16 },
	};
	struct ibv_srq *srq;

	CHECK(end->receives.extended = ibv_create_cq_ex(end->context, &cq));
	attr.cq = end->receives.cq = ibv_cq_ex_to_cq(end->receives.extended);
	CHECK(srq = ibv_create_srq_ex(end->context, &attr));
	return srq;
}

/* Replaces the endpoint's QP, which is left in RESET. */
static inline void attach_to_srq(struct endpoint *end, struct ibv_srq *srq, uint32_t send_depth)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = end->sends.cq,
		.recv_cq = end->sends.cq, /* Receives must go to the SRQ's CQ instead. */
		.srq = srq,
		.cap = { .max_send_wr = send_depth, .max_send_sge = !!send_depth },
		.qp_type = IBV_QPT_RC,
	};

	CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	CHECK(end->qp = ibv_create_qp(end->pd, &attr));
	end->self.qpn = end->qp->qp_num;
}

#endif
