// SPDX-License-Identifier: GPL-2.0
/* Queues that are given more than they were made for. */
#include "twins.h"

/* Less than a ring holds. */
#define DEPTH 5

/* The requests have long finished, but only polling frees their slots. */
TWINS(send_queue_overflow)
{
	struct work work;

	settings.depth = DEPTH;
	connect_pair();
	for (int id = 0; id < DEPTH; id++)
		post(id, IBV_WR_RDMA_WRITE, 8 * (id + 1));
	WAIT_UNTIL(!memcmp(responder.buffer, requester.buffer, 8 * DEPTH));
	if (!wrong)
		expect_sent(0, IBV_WC_SUCCESS);
	prepare(&work, DEPTH, IBV_WR_RDMA_WRITE, 8);
	CHECK_EQ(try_submit(&work), wrong ? ENOMEM : 0);
}

/* The batch does not even fit the ring, so the driver never hears of it. */
TWINS(send_queue_overflow__batch)
{
	struct ibv_qp_ex *qp;

	settings.depth = DEPTH;
	settings.extended = true;
	connect_pair();
	qp = ibv_qp_to_qp_ex(requester.qp);
	ibv_wr_start(qp);
	for (int id = 0; id < (wrong ? 100 : DEPTH); id++) {
		qp->wr_id = id;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, responder.self.rkey, responder.self.buffer);
		ibv_wr_set_sge(qp, requester.mr->lkey, requester.self.buffer, 8);
	}
	CHECK_EQ(ibv_wr_complete(qp), wrong ? ENOMEM : 0);
}

TWINS(never_signaled)
{
	struct work work;

	settings.depth = DEPTH;
	connect_pair();
	for (int id = 1; id <= 2 * DEPTH; id++) {
		prepare(&work, id, IBV_WR_RDMA_WRITE, 8);
		if (wrong || id % DEPTH)
			work.wr.send_flags = 0;
		CHECK_EQ(try_submit(&work), wrong && id > DEPTH ? ENOMEM : 0);
		if (work.wr.send_flags)
			expect_sent(id, IBV_WC_SUCCESS);
	}
}

/* Our provider refuses the post. With another, the driver sees the excess at the first message. */
TWINS(recv_queue_overflow)
{
	struct ibv_sge sge;

	settings.depth = DEPTH;
	connect_pair();
	sge = part(0, 64);
	for (int id = 0; id < DEPTH; id++)
		CHECK_EQ(try_receive(id, &sge, 1), 0);
	if (wrong)
		try_receive(DEPTH, &sge, 1);
	post(1, IBV_WR_SEND, 64);
	expect_received(0, IBV_WC_SUCCESS);
}

TWINS(recv_queue_overflow__srq)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct ibv_recv_wr *refused, wr = {};
	struct ibv_srq *srq;

	open_pair();
	CHECK(srq = ibv_create_srq(responder.pd, &init));
	for (int id = 0; id < DEPTH + wrong; id++)
		CHECK_EQ(ibv_post_srq_recv(srq, &wr, &refused), id < DEPTH ? 0 : ENOMEM);
}

/* The CQ never overflows here, but it would on the first error. */
TWINS(cq_too_small)
{
	settings.cq_size = DEPTH;
	connect_pair();
	for (int id = 0; id < DEPTH + wrong; id++)
		post_receive(&responder, id, 64);
	post(1, IBV_WR_SEND, 64);
	expect_received(0, IBV_WC_SUCCESS);
}

/* A flush completes unsignaled requests too. */
TWINS(cq_overflow)
{
	struct work work;

	settings.cq_size = wrong ? DEPTH : settings.depth;
	connect_pair();
	prepare(&work, 1, IBV_WR_SEND, 8);
	work.wr.send_flags = 0;
	for (unsigned int i = 0; i < settings.depth; i++)
		submit(&work);
	move_to(&requester, IBV_QPS_ERR);
	if (wrong)
		expect_event(&requester, IBV_EVENT_CQ_ERR);
	for (unsigned int i = 0; i < settings.depth && !wrong; i++)
		expect_sent(1, IBV_WC_WR_FLUSH_ERR);
}
