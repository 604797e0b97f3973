// SPDX-License-Identifier: GPL-2.0
/* Completion queues and their events. */
#include "../fixture/fixture.h"

static void expect_notification(void)
{
	struct ibv_cq *cq;
	void *context;

	WAIT_UNTIL(readable(responder.channel->fd));
	CHECK_EQ(ibv_get_cq_event(responder.channel, &cq, &context), 0);
	CHECK(cq == responder.receives.cq);
	ibv_ack_cq_events(cq, 1);
}

static void expect_no_notification(void)
{
	usleep(QUIET_MICROSECONDS);
	CHECK(!readable(responder.channel->fd));
}

static void deliver(unsigned int flags)
{
	struct work work;

	post_receive(&responder, 2, 3000);
	prepare(&work, 1, IBV_WR_SEND, 3000);
	work.wr.send_flags |= flags;
	submit(&work);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&responder.receives, 2, IBV_WC_SUCCESS);
}

TEST(armed_cq_notifies_once)
{
	connect_pair();
	deliver(0);
	expect_no_notification();
	for (int round = 0; round < 100; round++) {
		CHECK_EQ(ibv_req_notify_cq(responder.receives.cq, 0), 0);
		deliver(0);
		expect_notification();
	}
	deliver(IBV_SEND_SOLICITED);
	expect_no_notification();
}

TEST(solicited_only_notification)
{
	connect_pair();
	CHECK_EQ(ibv_req_notify_cq(responder.receives.cq, 1), 0);
	deliver(0);
	expect_no_notification();
	deliver(IBV_SEND_SOLICITED);
	expect_notification();
}

TEST(error_counts_as_solicited)
{
	connect_pair();
	CHECK_EQ(ibv_req_notify_cq(responder.receives.cq, 1), 0);
	post_receive(&responder, 1, 64);
	move_to(&responder, IBV_QPS_ERR);
	expect_notification();
}

TEST(signal_all_completes_unsignalled_requests)
{
	struct work work;

	settings.signal_all = true;
	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.wr.send_flags = 0;
	submit(&work);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
}

TEST(cq_overflow_raises_an_event)
{
	struct ibv_cq *cq;

	settings.cq_size = 4;
	connect_pair();
	cq = requester.sends.cq;
	for (int id = 0; id < cq->cqe; id++)
		post(id, IBV_WR_RDMA_WRITE, 64);
	expect_no_completion(&requester.receives); /* A pause, in which the CQ fills. */
	for (int id = 0; id < cq->cqe; id++)
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
	for (int id = 0; id <= cq->cqe; id++)
		post(id, IBV_WR_RDMA_WRITE, 64);
	CHECK(expect_event(&requester, IBV_EVENT_CQ_ERR).element.cq == cq);
}

TEST(each_overflow_of_a_cq_raises_an_event)
{
	struct ibv_wc wc;

	settings.cq_size = 3;
	open_pair();
	for (int round = 0; round < 2; round++) {
		endpoint_advance(&requester, IBV_QPS_INIT);
		for (int id = 0; id < requester.receives.cq->cqe + 5; id++)
			post_receive(&requester, id, 64);
		move_to(&requester, IBV_QPS_ERR);
		CHECK(expect_event(&requester, IBV_EVENT_CQ_ERR).element.cq == requester.receives.cq);
		move_to(&requester, IBV_QPS_RESET);
		while (queue_poll(&requester.receives, &wc))
			;
	}
}

/* NICs put it where InfiniBand has the service level, and UCX relies on that. */
TEST(a_datagram_completes_with_its_ip_version)
{
	const uint64_t ipv4 = 2, ipv6 = 1;
	struct ibv_wc wc;

	settings.type = IBV_QPT_UD;
	connect_pair();
	post_receive(&responder, 2, 1024);
	post(1, IBV_WR_SEND, 64);
	wc = expect_completion(&responder.receives, 2, IBV_WC_SUCCESS);
	CHECK_EQ(wc.sl, is_ipv4(requester.self.gid) ? ipv4 : ipv6);
}

TEST(resized_cq_keeps_its_completions)
{
	settings.depth = settings.cq_size = 255;
	connect_pair();
	for (uint64_t id = 0; id < 200; id++)
		post(id, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	WAIT_UNTIL(*(volatile uint64_t *)requester.buffer == 199);
	CHECK_EQ(ibv_resize_cq(requester.sends.cq, 100), EINVAL);
	CHECK_EQ(ibv_resize_cq(requester.sends.cq, 1000), 0);
	CHECK(requester.sends.cq->cqe >= 1000);
	for (uint64_t id = 0; id < 200; id++)
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
	expect_no_completion(&requester.sends);
}
