// SPDX-License-Identifier: GPL-2.0
/* Timers, retry counts and ordering. Only lower bounds on time are asserted. */
#include "../fixture/fixture.h"

TEST(rnr_retries_until_a_receive_is_posted)
{
	uint64_t naks;

	connect_pair();
	naks = counter(&requester, "rcvd_rnr_err");
	post(1, IBV_WR_SEND, 3000);
	WAIT_UNTIL(counter(&requester, "rcvd_rnr_err") > naks + 10); /* 7 means for ever. */
	post_receive(&responder, 2, 3000);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&responder.receives, 2, IBV_WC_SUCCESS);
	CHECK(!memcmp(responder.buffer, requester.buffer, 3000));
}

TEST(rnr_holds_back_a_write_with_immediate)
{
	connect_pair();
	post(1, IBV_WR_RDMA_WRITE_WITH_IMM, 3000);
	expect_no_completion(&requester.sends);
	post_receive(&responder, 2, 0);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(&responder.receives, 2, IBV_WC_SUCCESS).byte_len, 3000);
	CHECK(!memcmp(responder.buffer, requester.buffer, 3000));
}

TEST(rnr_retries_run_out)
{
	double start;

	settings.rnr_retry = 3;
	settings.min_rnr_timer = 25;
	connect_pair();
	start = now();
	post(1, IBV_WR_SEND, 64);
	post(2, IBV_WR_SEND, 64);
	expect_completion(&requester.sends, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK(now() - start >= 3 * 0.06144);
	expect_completion(&requester.sends, 2, IBV_WC_WR_FLUSH_ERR);
	expect_state(&requester, IBV_QPS_ERR);
	expect_state(&responder, IBV_QPS_RTS);
}

static void send_to_dead_peer(int retry_cnt)
{
	struct work work;
	double start;

	settings.timeout = 12;
	settings.retry_cnt = retry_cnt;
	connect_pair();
	CHECK_EQ(ibv_destroy_qp(responder.qp), 0);
	start = now();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.wr.send_flags = 0;
	submit(&work);
	post(2, IBV_WR_RDMA_READ, 64);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK(now() - start >= retry_cnt * 4.096e-6 * (1 << settings.timeout));
	expect_completion(&requester.sends, 2, IBV_WC_WR_FLUSH_ERR);
	expect_state(&requester, IBV_QPS_ERR);
}

TEST(dead_peer_exceeds_two_retries)
{
	send_to_dead_peer(2);
}

TEST(dead_peer_exceeds_seven_retries)
{
	send_to_dead_peer(7);
}

TEST(without_retries_a_loss_is_an_error)
{
	uint64_t dropped;

	settings.timeout = 15;
	settings.retry_cnt = 0;
	open_pair();
	endpoint_advance(&requester, IBV_QPS_RTS);
	dropped = counter(&responder, "drop_qp_state");
	post(1, IBV_WR_RDMA_WRITE, 64);
	WAIT_UNTIL(counter(&responder, "drop_qp_state") > dropped);
	endpoint_advance(&responder, IBV_QPS_RTS);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK(is_zero(responder.buffer, 64));
}

TEST(timeout_zero_waits_for_ever)
{
	settings.timeout = 0;
	settings.retry_cnt = 0;
	connect_pair();
	CHECK_EQ(ibv_destroy_qp(responder.qp), 0);
	post(1, IBV_WR_SEND, 64);
	expect_no_completion(&requester.sends);
	expect_state(&requester, IBV_QPS_RTS);
}

TEST(late_peer_is_reached_by_a_retry)
{
	settings.timeout = 16;
	open_pair();
	endpoint_advance(&requester, IBV_QPS_RTS);
	post(1, IBV_WR_RDMA_WRITE, 3000);
	expect_no_completion(&requester.sends);
	endpoint_advance(&responder, IBV_QPS_RTS);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK(!memcmp(responder.buffer, requester.buffer, 3000));
}

TEST(fence_waits_for_a_read)
{
	uint32_t half = settings.buffer_size / 2, tail = 512;
	struct work read, write;

	connect_pair();
	memset(responder.buffer, 0x5a, half);
	/* The WRITE sends back the last bytes that the READ brings. */
	prepare(&read, 1, IBV_WR_RDMA_READ, half);
	prepare(&write, 2, IBV_WR_RDMA_WRITE, tail);
	write.sge.addr += half - tail;
	write.wr.wr.rdma.remote_addr += half;
	write.wr.send_flags |= IBV_SEND_FENCE;
	read.wr.next = &write.wr;
	submit(&read);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK(!memcmp(responder.buffer + half, responder.buffer, tail));
}

TEST(responder_rounds_its_read_depth_up)
{
	struct work reads[8];

	open_pair();
	requester.settings.rd_atomic = ARRAY_SIZE(reads);
	responder.settings.rd_atomic = ARRAY_SIZE(reads) / 2 + 1;
	connect_ends();
	for (size_t id = 0; id < ARRAY_SIZE(reads); id++) {
		/* The first is still being answered when the last arrives. The window holds all. */
		prepare(&reads[id], id, IBV_WR_RDMA_READ, id ? 8 : 200 << 10);
		if (id)
			reads[id - 1].wr.next = &reads[id].wr;
	}
	submit(reads);
	for (size_t id = 0; id < ARRAY_SIZE(reads); id++)
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
}

TEST(atomics_keep_order_with_one_outstanding)
{
	struct work work;

	settings.rd_atomic = 1;
	connect_pair();
	for (int id = 0; id < 50; id++) {
		prepare(&work, id, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		work.sge.addr += 8 * id;
		submit(&work);
	}
	for (int id = 0; id < 50; id++) {
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
		CHECK_EQ(((uint64_t *)requester.buffer)[id], id);
	}
	CHECK_EQ(*(uint64_t *)responder.buffer, 50);
}
