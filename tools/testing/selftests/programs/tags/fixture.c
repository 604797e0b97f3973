// SPDX-License-Identifier: GPL-2.0
#include "fixture.h"

struct ibv_srq *srq;
struct ibv_mr *srq_mr;

void connect_tagged(uint32_t tags)
{
	struct ibv_pd *pd;

	open_pair();
	CHECK(pd = ibv_alloc_pd(responder.context));
	CHECK(srq_mr = ibv_reg_mr(pd, responder.buffer, settings.buffer_size,
				  IBV_ACCESS_LOCAL_WRITE));
	srq = create_tag_srq(&responder, pd, tags);
	attach_to_srq(&responder, srq, 0);
	reconnect_pair();
}

void prepare_add(struct operation *add, uint64_t id, uint64_t tag, uint64_t mask, uint32_t size)
{
	add->sge = (struct ibv_sge){ responder.self.buffer + id * SLOT, size, srq_mr->lkey };
	add->wr = (struct ibv_ops_wr){
		.wr_id = id,
		.opcode = IBV_WR_TAG_ADD,
		.tm.add = { id, &add->sge, 1, tag, mask },
	};
}

int operate(struct ibv_ops_wr *wr)
{
	struct ibv_ops_wr *refused = NULL;
	int error = ibv_post_srq_ops(srq, wr, &refused);

	CHECK(refused == (error ? wr : NULL));
	return error;
}

uint32_t add(uint64_t id, uint64_t tag, uint64_t mask, uint32_t size)
{
	struct operation add;

	prepare_add(&add, id, tag, mask, size);
	CHECK_EQ(operate(&add.wr), 0);
	return add.wr.tm.handle;
}

void delete(uint32_t handle, enum ibv_wc_status status)
{
	struct ibv_ops_wr wr = { 501, NULL, IBV_WR_TAG_DEL, IBV_OPS_SIGNALED, .tm.handle = handle };

	CHECK_EQ(operate(&wr), 0);
	CHECK_EQ(expect_completion(&responder.receives, 501, status).opcode, IBV_WC_TM_DEL);
}

void report_handled(uint32_t count, unsigned int flags)
{
	struct ibv_ops_wr wr = {
		502, NULL, IBV_WR_TAG_SYNC, IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC,
		.tm.unexpected_cnt = count,
	};

	CHECK_EQ(operate(&wr), 0);
	expect(502, IBV_WC_SUCCESS, IBV_WC_TM_SYNC, flags, 0);
}

void offer(uint64_t id)
{
	struct ibv_sge sge = { responder.self.buffer + id * SLOT, SLOT, srq_mr->lkey };
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_srq_recv(srq, &wr, &refused), 0);
}

void expect_room(uint32_t count)
{
	struct operation one_more;
	uint32_t handles[count + 1];

	for (uint32_t i = 0; i < count; i++)
		handles[i] = add(0, 0xdead, EXACT, 1);
	prepare_add(&one_more, 0, 0xdead, EXACT, 1);
	CHECK_EQ(operate(&one_more.wr), ENOMEM);
	for (uint32_t i = 0; i < count; i++)
		delete(handles[i], IBV_WC_SUCCESS);
}

void send_tagged(uint8_t opcode, uint64_t tag, uint32_t size, uint32_t length,
		 enum ibv_wc_status status)
{
	struct ibv_tmh *tmh = (void *)requester.buffer;

	*tmh = (struct ibv_tmh){ opcode, {}, htobe32(CONTEXT_WORD), htobe64(tag) };
	if (opcode == IBV_TMH_RNDV)
		*(struct ibv_rvh *)(tmh + 1) = (struct ibv_rvh){
			htobe64(requester.self.buffer + DATA), htobe32(requester.self.rkey),
			htobe32(length),
		};
	post(503, IBV_WR_SEND, size);
	expect_completion(&requester.sends, 503, status);
}

void send_eager(uint64_t tag, uint32_t payload)
{
	send_tagged(IBV_TMH_EAGER, tag, sizeof(struct ibv_tmh) + payload, 0, IBV_WC_SUCCESS);
}

void send_rendezvous(uint64_t tag, uint32_t length)
{
	send_tagged(IBV_TMH_RNDV, tag, HEADERS, length, IBV_WC_SUCCESS);
}

uint32_t expect(uint64_t id, enum ibv_wc_status status, enum ibv_wc_opcode opcode,
		unsigned int flags, uint64_t tag)
{
	struct ibv_cq_ex *cq = responder.receives.extended;
	bool matched = flags & IBV_WC_TM_MATCH;
	struct ibv_wc_tm_info info;
	uint32_t size;

	WAIT_UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	CHECK_EQ(cq->wr_id, id);
	CHECK_EQ(cq->status, status);
	CHECK_EQ(ibv_wc_read_opcode(cq), opcode);
	CHECK_EQ(ibv_wc_read_wc_flags(cq), flags);
	if (opcode >= IBV_WC_TM_RECV)
		CHECK_EQ(ibv_wc_read_qp_num(cq), responder.self.qpn);
	ibv_wc_read_tm_info(cq, &info);
	CHECK_EQ(info.tag, matched ? tag : 0);
	CHECK_EQ(info.priv, matched ? CONTEXT_WORD : 0);
	size = ibv_wc_read_byte_len(cq);
	ibv_end_poll(cq);
	return size;
}

void expect_eager(uint64_t id, uint64_t tag, uint32_t payload, unsigned int more_flags)
{
	CHECK_EQ(expect(id, IBV_WC_SUCCESS, IBV_WC_TM_RECV, WHOLE | more_flags, tag), payload);
	CHECK(slot_holds(id, sizeof(struct ibv_tmh), payload));
}

void expect_unexpected(uint64_t id, uint32_t size, unsigned int flags)
{
	CHECK_EQ(expect(id, IBV_WC_SUCCESS, IBV_WC_TM_RECV, flags, 0), size);
	CHECK(slot_holds(id, 0, size));
}

/* Whether a receive has these bytes of the requester's buffer, and nothing after them. */
bool slot_holds(uint64_t id, size_t from, size_t size)
{
	const uint8_t *slot = responder.buffer + id * SLOT;

	return !memcmp(slot, requester.buffer + from, size) && is_zero(slot + size, 64);
}
