// SPDX-License-Identifier: GPL-2.0
/* How the device and the provider behave in strict mode. */
#include <pthread.h>
#include <stdatomic.h>

#include "twins.h"

#define THREADS 2
#define POSTS 100

TEST(sizes_are_those_asked_for)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 5, .max_sge = 3 } };
	struct ibv_qp_cap asked = { 5, 5, MAX_SGE, MAX_SGE, MAX_INLINE };

	settings.depth = 5;
	settings.cq_size = 9;
	open_pair();
	CHECK(!memcmp(&requester.cap, &asked, sizeof(asked)));
	CHECK_EQ(requester.sends.cq->cqe, 9);
	CHECK(ibv_create_srq(requester.pd, &srq));
	CHECK_EQ(srq.attr.max_wr, 5);
	CHECK_EQ(srq.attr.max_sge, 3);
}

TEST(a_queue_may_have_no_sges_and_no_inline_data)
{
	struct ibv_qp_init_attr init = { .cap.max_send_wr = 1, .qp_type = IBV_QPT_RC };
	struct work work;

	open_pair();
	init.send_cq = init.recv_cq = requester.sends.cq;
	CHECK(requester.qp = ibv_create_qp(requester.pd, &init));
	requester.self.qpn = requester.qp->qp_num;
	connect_ends();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 1);
	CHECK_EQ(try_submit(&work), EINVAL);
	work.wr.send_flags |= IBV_SEND_INLINE;
	CHECK_EQ(try_submit(&work), EINVAL);
	work.wr.num_sge = 0;
	submit(&work);
	expect_sent(1, IBV_WC_SUCCESS);
}

TEST(first_requests_start_late)
{
	connect_pair();
	for (int id = 0; id < 3; id++) {
		double start = now();

		post(id, IBV_WR_RDMA_WRITE, id + 1);
		WAIT_UNTIL(responder.buffer[id] == requester.buffer[id]);
		CHECK(now() - start >= 0.01);
		expect_sent(id, IBV_WC_SUCCESS);
	}
}

TEST(a_refused_list_never_runs)
{
	struct work first, second;

	settings.depth = 2;
	connect_pair();
	post(1, IBV_WR_RDMA_WRITE, 8);
	prepare(&first, 2, IBV_WR_RDMA_WRITE, 64);
	prepare(&second, 3, IBV_WR_RDMA_WRITE, 64);
	first.wr.next = &second.wr;
	CHECK_EQ(try_submit(&first), ENOMEM);
	expect_sent(1, IBV_WC_SUCCESS);
	post(4, IBV_WR_RDMA_WRITE, 8);
	expect_sent(4, IBV_WC_SUCCESS);
	CHECK(is_zero(responder.buffer + 8, 56));
}

static atomic_uint completed[THREADS];

static void *post_until_taken(void *thread)
{
	struct work work;
	struct ibv_wc wc;

	prepare(&work, (uintptr_t)thread, IBV_WR_RDMA_WRITE, 8);
	for (int posted = 0; posted < POSTS;) {
		posted += !try_submit(&work);
		if (queue_poll(&requester.sends, &wc))
			completed[wc.wr_id]++;
	}
	return NULL;
}

TEST(each_thread_hears_of_its_own_overflow)
{
	pthread_t threads[THREADS];
	struct ibv_wc wc;

	settings.depth = 4;
	connect_pair();
	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, post_until_taken, (void *)i), 0);
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	while (completed[0] + completed[1] < THREADS * POSTS) {
		WAIT_UNTIL(queue_poll(&requester.sends, &wc));
		completed[wc.wr_id]++;
	}
	CHECK_EQ(completed[0], POSTS);
	expect_no_completion(&requester.sends);
}

/* Without a delay, a receive completes before its ACK leaves. */
static bool send_completes_first(void)
{
	struct ibv_wc wc;

	post_receive(&responder, 1, 8);
	post(2, IBV_WR_SEND, 8);
	while (!queue_poll(&requester.sends, &wc))
		;
	if (queue_poll(&responder.receives, &wc))
		return false;
	expect_received(1, IBV_WC_SUCCESS);
	return true;
}

TEST(completions_are_delayed)
{
	connect_pair();
	WAIT_UNTIL(send_completes_first());
}

static bool end_comes_first(void)
{
	volatile uint8_t *bytes = responder.buffer;
	bool start_is_missing;

	memset(responder.buffer, 0, 64);
	post(1, IBV_WR_RDMA_WRITE, 64);
	while (!bytes[63])
		;
	start_is_missing = !bytes[0];
	expect_sent(1, IBV_WC_SUCCESS);
	CHECK(!memcmp(responder.buffer, requester.buffer, 64));
	return start_is_missing;
}

TEST(the_start_of_a_write_is_placed_last)
{
	connect_pair();
	memset(requester.buffer, 1, 64);
	WAIT_UNTIL(end_comes_first());
}

TEST(failed_completions_have_garbage_and_are_still_purged)
{
	struct ibv_wc wc;

	connect_pair();
	for (int id = 0; id < 32; id++)
		post_receive(&responder, id, 8);
	move_to(&responder, IBV_QPS_ERR);
	wc = expect_completion(&responder.receives, 0, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(wc.qp_num, responder.qp->qp_num);
	CHECK(wc.opcode != IBV_WC_RECV && wc.byte_len);
	move_to(&responder, IBV_QPS_RESET);
	expect_no_completion(&responder.receives);
}

/* Fails as a program would whose peer waits for the message. */
TEST(lose_a_send)
{
	connect_pair();
	post(1, IBV_WR_SEND, 8);
	close_pair();
	exit(3);
}

/* The suite gives it a pipe that nobody reads. It takes that away, and posts more than it holds. */
TEST(lose_the_reader)
{
	settings.depth = 4000;
	connect_pair();
	CHECK_EQ(unlink("/tmp/notes"), 0);
	for (unsigned int id = 0; id < settings.depth; id++)
		post_receive(&responder, id, 8);
}
