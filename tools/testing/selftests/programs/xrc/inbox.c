// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>

#include "inbox.h"

struct ibv_xrcd *open_domain(struct ibv_context *context, int file)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = file,
		.oflags = O_CREAT,
	};
	struct ibv_xrcd *domain;

	CHECK(domain = ibv_open_xrcd(context, &attr));
	return domain;
}

static void replace_qp(struct endpoint *end, struct ibv_qp_init_attr_ex *attr)
{
	CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	CHECK(end->qp = ibv_create_qp_ex(end->context, attr));
	end->cap = attr->cap;
	end->self.qpn = end->qp->qp_num;
}

void become_initiator(struct endpoint *end)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_XRC_SEND,
		.send_cq = end->sends.cq,
		.cap = { end->settings.depth, 0, MAX_SGE, 0, MAX_INLINE },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.send_ops_flags = IBV_QP_EX_WITH_TSO - 1, /* All before it. */
	};

	replace_qp(end, &attr);
}

void become_target(struct endpoint *end, struct ibv_xrcd *domain)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = domain,
	};

	replace_qp(end, &attr);
}

struct ibv_xrcd *connect_xrc_pair(void)
{
	struct ibv_xrcd *domain;

	open_pair();
	domain = open_domain(responder.context, -1);
	become_initiator(&requester);
	become_target(&responder, domain);
	connect_ends();
	return domain;
}

void inbox_open(struct inbox *inbox, struct ibv_xrcd *domain)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = INBOX_DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
			     IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.xrcd = domain,
	};

	*inbox = (struct inbox){};
	CHECK(attr.pd = inbox->pd = ibv_alloc_pd(domain->context));
	CHECK(attr.cq = inbox->queue.cq = ibv_create_cq(domain->context, 128, NULL, NULL, 0));
	CHECK(inbox->srq = ibv_create_srq_ex(domain->context, &attr));
	CHECK_EQ(ibv_get_srq_num(inbox->srq, &inbox->number), 0);
	CHECK(inbox->buffer = calloc(1, INBOX_SIZE));
	CHECK(inbox->mr = ibv_reg_mr(inbox->pd, inbox->buffer, INBOX_SIZE, FULL_ACCESS));
}

void inbox_offer(struct inbox *inbox, uint64_t id, uint32_t offset, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)inbox->buffer + offset, size, inbox->mr->lkey };
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_srq_recv(inbox->srq, &wr, &refused), 0);
}

void prepare_for(struct work *work, const struct inbox *inbox, uint64_t id,
		 enum ibv_wr_opcode opcode, uint32_t size)
{
	responder.self.buffer = (uintptr_t)inbox->buffer;
	responder.self.rkey = inbox->mr->rkey;
	prepare(work, id, opcode, size);
	work->wr.qp_type.xrc.remote_srqn = inbox->number;
}

void post_to(const struct inbox *inbox, uint64_t id, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct work work;

	prepare_for(&work, inbox, id, opcode, size);
	submit(&work);
}
