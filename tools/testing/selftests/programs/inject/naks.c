// SPDX-License-Identifier: GPL-2.0
/* Each NAK, on RC and XRC. */
#include "rules.h"

#define MESSAGE 4096
#define FIRST_PSN 0x10000

static const enum ibv_qp_type reliable[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND };

/* The NAK is for the third packet of a WRITE, and the first of a SEND. */
static void expect_recovery(const char *nak, const char *counted)
{
	for (size_t i = 0; i < ARRAY_SIZE(reliable); i++) {
		rule("nak=%s opcode=write psn=%zu nth=1", nak, FIRST_PSN + 100 * i + 2);
		rule("nak=%s opcode=send psn=%zu nth=1", nak, FIRST_PSN + 100 * i + 4);
	}
	run_under_rules();
	for (size_t i = 0; i < ARRAY_SIZE(reliable); i++) {
		uint64_t before;

		CONTEXT("QP type %d", reliable[i]);
		settings.psn = FIRST_PSN + 100 * i;
		connect_as(reliable[i]);
		before = counter(&requester, counted);
		request(1, IBV_WR_RDMA_WRITE, MESSAGE);
		expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
		CHECK(!memcmp(target.buffer, requester.buffer, MESSAGE));
		memset(target.buffer, 0, MESSAGE);
		offer(7, MESSAGE);
		request(2, IBV_WR_SEND, MESSAGE);
		expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
		expect_completion(target.receives, 7, IBV_WC_SUCCESS);
		CHECK(!memcmp(target.buffer, requester.buffer, MESSAGE));
		CHECK_EQ(counter(&requester, counted) - before, 2);
	}
}

TEST(nak_rnr)
{
	expect_recovery("rnr", "rcvd_rnr_err");
}

TEST(nak_sequence)
{
	expect_recovery("sequence", "rcvd_seq_err");
}

static void expect_exhaustion(const char *nak, enum ibv_wc_status status)
{
	INJECT("nak=%s", nak);
	settings.rnr_retry = settings.retry_cnt = 2;
	if (status == IBV_WC_RETRY_EXC_ERR)
		settings.timeout = 12;
	connect_as(IBV_QPT_RC);
	offer(7, 64);
	request(1, IBV_WR_SEND, 64);
	expect_completion(&requester.sends, 1, status);
	expect_state(&requester, IBV_QPS_ERR);
	CHECK_EQ(query(&responder).qp_state, IBV_QPS_RTS);
	CHECK(is_zero(target.buffer, 64));
}

TEST(nak_rnr_until_the_retries_are_spent)
{
	expect_exhaustion("rnr", IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(nak_sequence_until_the_retries_are_spent)
{
	expect_exhaustion("sequence", IBV_WC_RETRY_EXC_ERR);
}

/* The request before it succeeds, the one behind it is flushed, and both ends fail. */
static void expect_failure(const char *nak, enum ibv_wc_status status, enum ibv_event_type event)
{
	INJECT("nak=%s psn=%d", nak, FIRST_PSN + 1);
	settings.psn = FIRST_PSN;
	for (size_t i = 0; i < ARRAY_SIZE(reliable); i++) {
		struct work works[3];

		CONTEXT("QP type %d", reliable[i]);
		connect_as(reliable[i]);
		offer(7, 64);
		for (int id = 0; id < 3; id++) {
			aim(&works[id], id, IBV_WR_RDMA_WRITE, 8 + 8 * id);
			works[id].wr.next = id < 2 ? &works[id + 1].wr : NULL;
		}
		submit(works);
		expect_completion(&requester.sends, 0, IBV_WC_SUCCESS);
		expect_completion(&requester.sends, 1, status);
		expect_completion(&requester.sends, 2, IBV_WC_WR_FLUSH_ERR);
		CHECK(!memcmp(target.buffer, requester.buffer, 8) && is_zero(target.buffer + 8, 16));
		CHECK(expect_event(&responder, event).element.qp == responder.qp);
		expect_state(&requester, IBV_QPS_ERR);
		expect_state(&responder, IBV_QPS_ERR);
		if (reliable[i] == IBV_QPT_RC)
			expect_completion(target.receives, 7, IBV_WC_WR_FLUSH_ERR);
	}
}

TEST(nak_invalid_request)
{
	expect_failure("invalid-request", IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

TEST(nak_remote_access)
{
	expect_failure("remote-access", IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

TEST(nak_remote_operation)
{
	expect_failure("remote-operation", IBV_WC_REM_OP_ERR, IBV_EVENT_QP_FATAL);
}

TEST(nak_spares_unreliable_qps)
{
	INJECT("nak=remote-access nth=1");
	connect_as(IBV_QPT_UC);
	expect_working_pair();
	connect_as(IBV_QPT_UD);
	expect_working_pair();
	connect_as(IBV_QPT_RC);
	request(1, IBV_WR_RDMA_READ, 64);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
}
