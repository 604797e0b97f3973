// SPDX-License-Identifier: GPL-2.0
/* Completions that come late. */
#include "rules.h"

#define DELAY 0.1

static void expect_late(struct queue *queue, uint64_t id, double start)
{
	expect_completion(queue, id, IBV_WC_SUCCESS);
	CHECK(now() - start >= DELAY);
}

TEST(late_completions_keep_their_order)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND };

	rule("delay-completion=100ms opcode=send wr_id=1");
	INJECT("delay-completion=100ms opcode=recv wr_id=7");
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		CONTEXT("QP type %d", types[i]);
		connect_as(types[i]);
		for (int side = 0; side < 2; side++) {
			uint64_t send = side ? 3 : 1, receive = side ? 7 : 5;
			double start = now();

			offer(receive, 128);
			offer(8, 128);
			request(send, IBV_WR_SEND, 64);
			request(2, IBV_WR_SEND, 64);
			if (side) {
				expect_late(target.receives, receive, start);
				expect_completion(&requester.sends, send, IBV_WC_SUCCESS);
			} else {
				expect_late(&requester.sends, send, start);
				expect_completion(target.receives, receive, IBV_WC_SUCCESS);
			}
			expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
			expect_completion(target.receives, 8, IBV_WC_SUCCESS);
		}
	}
}

TEST(late_completion_wakes_its_channel)
{
	double start;

	INJECT("delay-completion=100ms");
	connect_as(IBV_QPT_RC);
	CHECK_EQ(ibv_req_notify_cq(requester.sends.cq, 0), 0);
	start = now();
	request(1, IBV_WR_RDMA_WRITE, 64);
	WAIT_UNTIL(readable(requester.channel->fd));
	CHECK(now() - start >= DELAY);
	CHECK(queue_poll(&requester.sends, &(struct ibv_wc){}));
}

TEST(late_completion_does_not_hold_up_the_data)
{
	INJECT("delay-completion=" FOR_GOOD);
	connect_as(IBV_QPT_RC);
	offer(7, 64);
	request(1, IBV_WR_SEND, 64);
	WAIT_UNTIL(!memcmp(target.buffer, requester.buffer, 64));
	expect_no_completion(&requester.sends);
	CHECK(!queue_poll(target.receives, &(struct ibv_wc){}));
}
