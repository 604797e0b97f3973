// SPDX-License-Identifier: GPL-2.0
/* Things go away while packets and completions are held. A leak or a stale pointer shows in the log. */
#include "rules.h"

/* Leaves packets and completions of both halves held. */
static void start_held_work(enum ibv_qp_type type)
{
	connect_as(type);
	offer(7, 128);
	request(1, IBV_WR_SEND, 64);
	WAIT_UNTIL(!is_zero(target.buffer, 128));
	request(2, IBV_WR_SEND, 64);
	request(3, IBV_WR_SEND, 64);
}

static void hold_for_good(void)
{
	rule("delay-completion=" FOR_GOOD);
	rule("delay=" FOR_GOOD " wr_id=2");
	rule("reorder=" FOR_GOOD " wr_id=3");
	INJECT("delay=" FOR_GOOD " opcode=ack every=2");
}

TEST(teardown_of_objects)
{
	hold_for_good();
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
		double start = now();

		start_held_work(type);
		close_pair();
		/* Destroying does not wait for the delay. */
		CHECK(now() - start < 60);
	}
	/* The exit destroys these. */
	start_held_work(IBV_QPT_XRC_SEND);
}

/* On a network, a packet arrives whatever becomes of its sender. */
TEST(teardown_by_a_reset_lets_held_packets_go)
{
	INJECT("reorder=" FOR_GOOD " wr_id=1");
	connect_as(IBV_QPT_UC);
	request(1, IBV_WR_RDMA_WRITE, 1000);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK(is_zero(target.buffer, 1000));
	move_to(&requester, IBV_QPS_RESET);
	WAIT_UNTIL(!memcmp(target.buffer, requester.buffer, 1000));
	reconnect_pair();
	expect_working_pair();
}

/* The suite takes something away, and then ends this. */
TEST(waiting_with_held_work)
{
	hold_for_good();
	start_held_work(IBV_QPT_RC);
	start_held_work(IBV_QPT_UD);
	puts("waiting");
	fflush(stdout);
	pause();
}
