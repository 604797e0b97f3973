// SPDX-License-Identifier: GPL-2.0
/* Connects the pair on each transport, and sends numbered datagrams. */
#include "pair.h"

#define SLOT 128

struct target target;
static struct inbox inbox;

static bool on_xrc(void)
{
	return requester.qp->qp_type == IBV_QPT_XRC_SEND;
}

void connect_as(enum ibv_qp_type type)
{
	settings.buffer_size = 1 << 16;
	settings.type = type == IBV_QPT_XRC_SEND ? IBV_QPT_RC : type;
	if (type == IBV_QPT_XRC_SEND) {
		inbox_open(&inbox, connect_xrc_pair());
		target = (struct target){ inbox.buffer, &inbox.queue };
	} else {
		connect_pair();
		target = (struct target){ responder.buffer, &responder.receives };
	}
}

void aim(struct work *work, uint64_t id, enum ibv_wr_opcode opcode, uint32_t size)
{
	if (on_xrc())
		prepare_for(work, &inbox, id, opcode, size);
	else
		prepare(work, id, opcode, size);
}

void request(uint64_t id, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct work work;

	aim(&work, id, opcode, size);
	submit(&work);
}

void offer(uint64_t id, uint32_t size)
{
	if (on_xrc())
		inbox_offer(&inbox, id, 0, size);
	else
		post_receive(&responder, id, size);
}

uint8_t *datagram_in(int place)
{
	return responder.buffer + place * SLOT;
}

void send_datagrams(int count)
{
	struct work works[count];

	for (int i = 0; i < 2 * count; i++) {
		struct ibv_sge sge = { (uintptr_t)datagram_in(i), SLOT, responder.mr->lkey };
		struct ibv_recv_wr *refused, wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 };

		CHECK_EQ(ibv_post_recv(responder.qp, &wr, &refused), 0);
	}
	for (int i = 0; i < count; i++) {
		prepare(&works[i], i + 1, IBV_WR_SEND, 4);
		works[i].sge.addr += 4 * i;
		requester.buffer[4 * i] = i + 1;
		works[i].wr.next = i + 1 < count ? &works[i + 1].wr : NULL;
	}
	submit(works);
	for (int i = 0; i < count; i++)
		expect_completion(&requester.sends, i + 1, IBV_WC_SUCCESS);
}

void expect_datagrams(const char *order)
{
	for (int place = 0; order[place]; place++) {
		expect_completion(&responder.receives, place, IBV_WC_SUCCESS);
		CHECK_EQ(datagram_in(place)[GRH_SIZE], order[place] - '0');
	}
	expect_no_completion(&responder.receives);
}

struct ibv_srq *share_receives(void)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 8, .max_sge = 1 } };
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = responder.sends.cq,
		.recv_cq = responder.receives.cq,
		.cap = { 8, 0, 1, 0, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = responder.pd,
	};

	CHECK(attr.srq = ibv_create_srq(responder.pd, &srq));
	replace_qp(&responder, &attr);
	return attr.srq;
}

void expect_no_event(struct endpoint *end)
{
	struct ibv_async_event event;

	while (readable(end->context->async_fd)) {
		CHECK_EQ(ibv_get_async_event(end->context, &event), 0);
		ibv_ack_async_event(&event);
		if (event.event_type != IBV_EVENT_GID_CHANGE)
			FAIL("got the event \"%s\"", ibv_event_type_str(event.event_type));
	}
}
