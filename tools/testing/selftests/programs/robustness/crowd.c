// SPDX-License-Identifier: GPL-2.0
/* More busy QPs than a CPU's input queue has places. They must take turns, not overflow it. */
#include "../fixture/fixture.h"

#define QPS 400
#define DEPTH 2
#define SIZE 65536
#define PACKETS (QPS * DEPTH * SIZE / 4096)

static struct ibv_qp *another_qp(const struct endpoint *end)
{
	struct ibv_qp_init_attr init = {
		.send_cq = end->sends.cq,
		.recv_cq = end->receives.cq,
		.cap = { DEPTH, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(end->pd, &init);

	CHECK(qp);
	return qp;
}

static uint64_t packets_not_sent(void)
{
	return counter(&requester, "send_err") + counter(&responder, "send_err");
}

static void run_crowd(enum ibv_wr_opcode opcode)
{
	struct ibv_qp *qps[QPS];
	struct work work;
	uint64_t before;

	settings.mtu = IBV_MTU_4096;
	settings.cq_size = QPS * DEPTH;
	open_pair();
	for (int i = 0; i < QPS; i++) {
		qps[i] = requester.qp = another_qp(&requester);
		responder.qp = another_qp(&responder);
		requester.self.qpn = requester.qp->qp_num;
		responder.self.qpn = responder.qp->qp_num;
		connect_ends();
	}
	before = packets_not_sent();
	prepare(&work, 0, opcode, SIZE);
	for (int i = 0; i < QPS * DEPTH; i++) {
		requester.qp = qps[i % QPS];
		submit(&work);
	}
	for (int i = 0; i < QPS * DEPTH; i++)
		expect_completion(&requester.sends, 0, IBV_WC_SUCCESS);
	CHECK(!memcmp(requester.buffer, responder.buffer, SIZE));
	CHECK(packets_not_sent() - before < PACKETS / 100);
}

TEST(a_crowd_writes)
{
	run_crowd(IBV_WR_RDMA_WRITE);
}

TEST(a_crowd_reads)
{
	run_crowd(IBV_WR_RDMA_READ);
}
