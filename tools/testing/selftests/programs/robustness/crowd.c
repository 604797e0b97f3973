// SPDX-License-Identifier: GPL-2.0
/* More busy QPs than a CPU's input queue has places. They must take turns, not overflow it. */
#include "../fixture/fixture.h"

#define QPS 400
#define DEPTH 2
#define SIZE 65536
#define PACKETS (QPS * DEPTH * SIZE / 4096)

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
		connect_another_pair(DEPTH);
		qps[i] = requester.qp;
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
	CONTEXT("%lu of %d packets were not sent", packets_not_sent() - before, PACKETS);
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
