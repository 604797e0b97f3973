// SPDX-License-Identifier: GPL-2.0
#include "../tagged.h"
#include "../fixture/inbox.h"
#include "target.h"

const char *const transport_names[TRANSPORTS] = { "RC", "on demand", "UC", "UD", "XRC", "tagged" };

void register_part(struct endpoint *end, size_t offset, size_t size, int access)
{
	CHECK_EQ(ibv_dereg_mr(end->mr), 0);
	CHECK(end->mr = ibv_reg_mr(end->pd, end->buffer + offset, size, access));
	end->self.buffer = (uintptr_t)end->mr->addr;
	end->self.rkey = end->mr->rkey;
}

void open_for(struct endpoint *end, struct site site, enum transport transport)
{
	struct settings own = settings;

	own.type = transport == UC ? IBV_QPT_UC : transport == UD ? IBV_QPT_UD : IBV_QPT_RC;
	endpoint_open(end, site, &own);
	if (transport == ON_DEMAND)
		register_part(end, 0, own.buffer_size, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
}

void connect_anew(struct endpoint *end, struct address peer)
{
	struct ibv_async_event event;
	struct ibv_wc wc;

	move_to(end, IBV_QPS_RESET);
	while (queue_poll(&end->sends, &wc) || queue_poll(&end->receives, &wc))
		;
	while (readable(end->context->async_fd) && !ibv_get_async_event(end->context, &event))
		ibv_ack_async_event(&event);
	endpoint_connect(end, peer);
}

void target_open(struct target *target, struct site site, enum transport transport)
{
	struct endpoint *end = &target->end;

	*target = (struct target){ .transport = transport };
	open_for(end, site, transport);
	if (transport == XRC) {
		struct ibv_srq_init_attr_ex attr = {
			.attr = { .max_wr = 16, .max_sge = 1 },
			.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
				     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
			.srq_type = IBV_SRQT_XRC,
			.pd = end->pd,
			.cq = end->receives.cq,
			.xrcd = target->domain = open_domain(end->context, -1),
		};

		CHECK(target->srq = ibv_create_srq_ex(end->context, &attr));
		CHECK_EQ(ibv_get_srq_num(target->srq, &target->srq_number), 0);
		become_target(end, target->domain);
	} else if (transport == TAGGED) {
		struct ibv_cq *replaced = end->receives.cq;

		target->srq = create_tag_srq(end, end->pd, 16);
		attach_to_srq(end, target->srq, 0);
		CHECK_EQ(ibv_destroy_cq(replaced), 0);
	}
}

void target_close(struct target *target)
{
	struct endpoint *end = &target->end;

	if (end->qp)
		CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	end->qp = NULL;
	if (target->srq)
		CHECK_EQ(ibv_destroy_srq(target->srq), 0);
	if (target->domain)
		CHECK_EQ(ibv_close_xrcd(target->domain), 0);
	endpoint_close(end);
}

int target_offer(struct target *target, uint64_t id, size_t offset, uint32_t size)
{
	struct ibv_sge sge = { target->end.self.buffer + offset, size, target->end.mr->lkey };
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_ops_wr *refused_add, add = {
		.opcode = IBV_WR_TAG_ADD,
		.tm.add = { id, &sge, 1, id, ~0ull },
	};

	if (target->transport == TAGGED)
		return ibv_post_srq_ops(target->srq, &add, &refused_add);
	if (target->srq)
		return ibv_post_srq_recv(target->srq, &wr, &refused);
	return ibv_post_recv(target->end.qp, &wr, &refused);
}

unsigned long size_from(const char *variable)
{
	const char *text = getenv(variable);

	if (!text || atol(text) <= 0)
		FAIL("%s must be a positive number", variable);
	return atol(text);
}
