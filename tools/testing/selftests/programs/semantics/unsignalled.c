// SPDX-License-Identifier: GPL-2.0
/* What a program may do once the peer's answer shows that an unsignalled request has arrived. */
#include "../fixture/fixture.h"

/* Returns the region that the request came from. */
static struct ibv_mr *ask_and_hear_the_answer(void)
{
	struct ibv_send_wr answer = {
		.wr_id = 4, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED,
	};
	struct work question;
	struct ibv_mr *mr;

	CHECK(mr = ibv_reg_mr(requester.pd, requester.buffer, 300, 0));
	post_receive(&requester, 1, 0);
	post_receive(&responder, 2, 300);
	prepare(&question, 3, IBV_WR_SEND, 300);
	question.sge.lkey = mr->lkey;
	question.wr.send_flags = 0;
	submit(&question);
	expect_completion(&responder.receives, 2, IBV_WC_SUCCESS);
	endpoint_post(&responder, &answer);
	expect_completion(&responder.sends, 4, IBV_WC_SUCCESS);
	expect_completion(&requester.receives, 1, IBV_WC_SUCCESS);
	return mr;
}

/* The first exchange of a program is slow, and the later ones leave no time for a repeat. */
static void connect_and_warm_up(void)
{
	connect_pair();
	for (int i = 0; i < 5; i++)
		ask_and_hear_the_answer();
}

/* Waits for the requests to end, without another whose ACK would cover them. */
static void expect_to_drain(void)
{
	move_to(&requester, IBV_QPS_SQD);
	WAIT_UNTIL(!query(&requester).sq_draining);
	CHECK_EQ(query(&requester).qp_state, IBV_QPS_SQD);
}

TEST(answered_request_needs_no_memory)
{
	connect_pair();
	for (int i = 0; i < 5; i++)
		CHECK_EQ(ibv_dereg_mr(ask_and_hear_the_answer()), 0);
	expect_to_drain();
}

TEST(answered_request_needs_no_peer)
{
	connect_and_warm_up();
	ask_and_hear_the_answer();
	move_to(&responder, IBV_QPS_ERR);
	expect_to_drain();
}

TEST(answered_request_is_not_flushed)
{
	connect_and_warm_up();
	ask_and_hear_the_answer();
	move_to(&requester, IBV_QPS_ERR);
	expect_no_completion(&requester.sends);
}
