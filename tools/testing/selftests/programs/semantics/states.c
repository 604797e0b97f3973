// SPDX-License-Identifier: GPL-2.0
/* The QP state machine. */
#include "../fixture/fixture.h"

static bool is_allowed(enum ibv_qp_state from, enum ibv_qp_state to)
{
	switch (to) {
	case IBV_QPS_RESET:
		return true;
	case IBV_QPS_INIT:
		return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
	case IBV_QPS_RTR:
		return from == IBV_QPS_INIT;
	case IBV_QPS_RTS:
		return from == IBV_QPS_RTR || from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	case IBV_QPS_SQD:
		return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	case IBV_QPS_ERR:
		return from != IBV_QPS_RESET;
	default:
		return false;
	}
}

static void try_every_transition(void)
{
	open_pair();
	for (enum ibv_qp_state from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++) {
		if (from == IBV_QPS_SQE) /* Only an error leads there. */
			continue;
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
			struct ibv_qp_attr attr;
			int mask = endpoint_transition(&requester, from, to, &attr);
			bool allowed = is_allowed(from, to);

			CONTEXT("from state %d to %d", from, to);
			endpoint_advance(&requester, from);
			WAIT_UNTIL(from != IBV_QPS_SQD || !query(&requester).sq_draining);
			CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), allowed ? 0 : EINVAL);
			CHECK_EQ(query(&requester).qp_state, allowed ? to : from);
			move_to(&requester, IBV_QPS_RESET);
		}
	}
	connect_ends();
	expect_working_pair();
}

TEST(every_rc_transition)
{
	try_every_transition();
}

TEST(every_ud_transition)
{
	settings.type = IBV_QPT_UD;
	try_every_transition();
}

TEST(rtr_answers_requests)
{
	open_pair();
	endpoint_advance(&responder, IBV_QPS_RTR);
	endpoint_advance(&requester, IBV_QPS_RTS);
	expect_working_pair();
	CHECK(expect_event(&responder, IBV_EVENT_COMM_EST).element.qp == responder.qp);
}

TEST(error_state_flushes_in_order)
{
	struct work work;

	connect_pair();
	/* The responder has no receives, so all of these stay queued. */
	for (int id = 0; id < 8; id++) {
		prepare(&work, id, IBV_WR_SEND, 64);
		work.wr.send_flags = id % 2 ? IBV_SEND_SIGNALED : 0;
		submit(&work);
		post_receive(&requester, 100 + id, 64);
	}
	move_to(&requester, IBV_QPS_ERR);
	for (int id = 0; id < 8; id++) {
		expect_completion(&requester.sends, id, IBV_WC_WR_FLUSH_ERR);
		expect_completion(&requester.receives, 100 + id, IBV_WC_WR_FLUSH_ERR);
	}
	post(8, IBV_WR_SEND, 64);
	expect_completion(&requester.sends, 8, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(&requester.sends);
}

/* The responder's process has had no sign of the error, so no provider rings a doorbell. */
TEST(receives_posted_after_an_unnoticed_error_are_flushed)
{
	connect_pair();
	responder.self.rkey ^= 1;
	post(1, IBV_WR_RDMA_WRITE, 64);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
	for (int id = 0; id < 2; id++) {
		usleep(QUIET_MICROSECONDS);
		post_receive(&responder, id, 64);
	}
	for (int id = 0; id < 2; id++)
		expect_completion(&responder.receives, id, IBV_WC_WR_FLUSH_ERR);
}

TEST(reset_forgets_queued_work)
{
	connect_pair();
	post(1, IBV_WR_SEND, 64);
	post_receive(&requester, 2, 64);
	move_to(&requester, IBV_QPS_RESET);
	move_to(&responder, IBV_QPS_RESET);
	expect_no_completion(&requester.sends);
	requester.self.psn = 0x123456; /* Far from any packet still on its way. */
	connect_ends();
	expect_working_pair();
	move_to(&requester, IBV_QPS_ERR);
	expect_no_completion(&requester.receives);
}

TEST(sqd_finishes_started_requests_only)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	uint64_t naks;

	connect_pair();
	naks = counter(&requester, "rcvd_rnr_err");
	post(1, IBV_WR_SEND, 5000);
	WAIT_UNTIL(counter(&requester, "rcvd_rnr_err") > naks);
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	post(2, IBV_WR_SEND, 64);
	expect_no_completion(&requester.sends);
	CHECK_EQ(query(&requester).sq_draining, 1);

	post_receive(&responder, 11, 5000);
	post_receive(&responder, 12, 5000);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&responder.receives, 11, IBV_WC_SUCCESS);
	CHECK(expect_event(&requester, IBV_EVENT_SQ_DRAINED).element.qp == requester.qp);
	CHECK_EQ(query(&requester).sq_draining, 0);
	expect_no_completion(&responder.receives);

	move_to(&requester, IBV_QPS_RTS);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	expect_completion(&responder.receives, 12, IBV_WC_SUCCESS);
}

TEST(idle_queue_drains_at_once)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	connect_pair();
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	expect_event(&requester, IBV_EVENT_SQ_DRAINED);
}
