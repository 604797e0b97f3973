// SPDX-License-Identifier: GPL-2.0
/* A QP holds the memory for requests in progress only while it sends. */
#include "../fixture/fixture.h"
#include "usage.h"

#define PAIRS 200
#define DEPTH 127
/* The charge lacks the core's objects, but has about as much for mapping the rings. */
#define ALLOWANCE 4096
#define BURST 16

static long long memory_of_each_qp(long long before)
{
	long long bytes = (charged() - before) / (2 * PAIRS);

	CONTEXT("%lld bytes for each QP", bytes);
	return bytes;
}

TEST(idle_qps_hold_no_copies_of_wqes)
{
	struct ibv_qp *qps[PAIRS];
	long long before;

	connect_pair();
	expect_working_pair();
	enter_cgroup();
	before = charged();
	for (int i = 0; i < PAIRS; i++) {
		connect_another_pair(DEPTH);
		qps[i] = requester.qp;
	}
	if (memory_is_measurable())
		WAIT_UNTIL(memory_of_each_qp(before) <= ALLOWANCE);
	for (int i = 0; i < PAIRS; i++) {
		requester.qp = qps[i];
		post(i, IBV_WR_RDMA_WRITE, 64);
		expect_completion(&requester.sends, i, IBV_WC_SUCCESS);
	}
	if (memory_is_measurable())
		WAIT_UNTIL(memory_of_each_qp(before) <= ALLOWANCE);
	printf("%lld bytes for each QP\n", memory_of_each_qp(before));
}

/* The responder is silent, so the PSN tells how many requests have started. */
TEST(a_qp_that_has_rested_sends_many_at_once)
{
	uint32_t first;

	settings.timeout = 0;
	connect_pair();
	expect_working_pair();
	sleep(1);
	move_to(&responder, IBV_QPS_RESET);
	first = query(&requester).sq_psn;
	for (int i = 0; i < BURST; i++)
		post(i, IBV_WR_RDMA_WRITE, 64);
	WAIT_UNTIL(((query(&requester).sq_psn - first) & 0xffffff) == BURST);

	CONTEXT("requests in progress outlast the time to rest");
	sleep(1);
	move_to(&requester, IBV_QPS_ERR);
	for (int i = 0; i < BURST; i++)
		expect_completion(&requester.sends, i, IBV_WC_WR_FLUSH_ERR);
}
