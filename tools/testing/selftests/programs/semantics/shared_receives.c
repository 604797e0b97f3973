// SPDX-License-Identifier: GPL-2.0
/* Basic shared receive queues. */
#include "../fixture/fixture.h"

#define SLOT 4096

static struct ibv_srq *srq;

/* Connects the pair, with the responder on an SRQ of at least @depth. Returns the actual depth. */
static uint32_t connect_with_srq(uint32_t depth)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = depth, .max_sge = 1 } };
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_RC, .cap = { 1, 0, 1, 0, 0 } };

	open_pair();
	CHECK(srq = ibv_create_srq(responder.pd, &attr));
	CHECK(attr.attr.max_wr >= depth);
	qp.send_cq = responder.sends.cq;
	qp.recv_cq = responder.receives.cq;
	qp.srq = srq;
	CHECK_EQ(ibv_destroy_qp(responder.qp), 0);
	CHECK(responder.qp = ibv_create_qp(responder.pd, &qp));
	responder.self.qpn = responder.qp->qp_num;
	connect_ends();
	return attr.attr.max_wr;
}

static int offer(uint64_t id)
{
	struct ibv_sge sge = { responder.self.buffer + id * SLOT, SLOT, responder.mr->lkey };
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return ibv_post_srq_recv(srq, &wr, &refused);
}

static void deliver(uint64_t id)
{
	struct ibv_wc wc;

	post(id, IBV_WR_SEND, 3000);
	expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
	wc = expect_completion(&responder.receives, id, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, 3000);
	CHECK_EQ(wc.qp_num, responder.qp->qp_num);
	CHECK(!memcmp(responder.buffer + id * SLOT, requester.buffer, 3000));
}

static struct ibv_srq_attr query_srq(void)
{
	struct ibv_srq_attr attr;

	CHECK_EQ(ibv_query_srq(srq, &attr), 0);
	return attr;
}

static int resize(uint32_t depth)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = depth }, IBV_SRQ_MAX_WR);
}

TEST(srq_limit_fires_once)
{
	connect_with_srq(8);
	for (int id = 0; id < 6; id++)
		CHECK_EQ(offer(id), 0);
	CHECK_EQ(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 4 }, IBV_SRQ_LIMIT), 0);
	deliver(0);
	deliver(1);
	CHECK_EQ(query_srq().srq_limit, 4);
	deliver(2);
	CHECK(expect_event(&responder, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
	CHECK_EQ(query_srq().srq_limit, 0);
	deliver(3);
	/* A second limit event would come before this one. */
	move_to(&responder, IBV_QPS_ERR);
	expect_event(&responder, IBV_EVENT_QP_LAST_WQE_REACHED);
}

TEST(srq_resize_keeps_receives_in_order)
{
	uint32_t depth = connect_with_srq(6), posted = 0, taken = 0;

	/* The receives wrap around the end of the ring before it moves. */
	while (posted < depth)
		CHECK_EQ(offer(posted++), 0);
	while (taken < 3) {
		deliver(taken++);
		CHECK_EQ(offer(posted++), 0);
	}
	CHECK_EQ(offer(posted), ENOMEM);
	CHECK(resize(2) != 0);
	CHECK_EQ(resize(40), 0);
	CHECK(query_srq().max_wr >= 40);
	while (posted < taken + 40)
		CHECK_EQ(offer(posted++), 0);
	while (taken < posted - 2)
		deliver(taken++);
	CHECK_EQ(resize(3), 0);
	CHECK(query_srq().max_wr < 40);
	CHECK_EQ(offer(posted++), 0);
	while (taken < posted)
		deliver(taken++);
}

/* perftest rounds its receives up to the MTU. */
TEST(srq_receive_may_overhang_its_region)
{
	struct ibv_sge sge = { .length = 2 * SLOT };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_mr *mr;

	connect_with_srq(4);
	CHECK(mr = ibv_reg_mr(responder.pd, responder.buffer, 3000, IBV_ACCESS_LOCAL_WRITE));
	sge.addr = responder.self.buffer;
	sge.lkey = mr->lkey;
	CHECK_EQ(ibv_post_srq_recv(srq, &wr, &refused), 0);
	CHECK_EQ(ibv_post_srq_recv(srq, &wr, &refused), 0);
	deliver(0);
	post(1, IBV_WR_SEND, 3001);
	expect_completion(&requester.sends, 1, IBV_WC_REM_OP_ERR);
	expect_completion(&responder.receives, 0, IBV_WC_LOC_PROT_ERR);
	CHECK(is_zero(responder.buffer + 3000, SLOT));
}

TEST(srq_outlives_a_failed_qp)
{
	connect_with_srq(4);
	CHECK_EQ(offer(0), 0);
	CHECK_EQ(offer(1), 0);
	deliver(0);
	move_to(&responder, IBV_QPS_ERR);
	CHECK(expect_event(&responder, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == responder.qp);
	expect_no_completion(&responder.receives);
	CHECK_EQ(ibv_destroy_srq(srq), EBUSY);

	reconnect_pair();
	deliver(1);
}
