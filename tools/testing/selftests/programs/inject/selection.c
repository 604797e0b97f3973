// SPDX-License-Identifier: GPL-2.0
/* What a rule matches, and when it fires. */
#include "rules.h"

static void expect_order(const char *order)
{
	connect_as(IBV_QPT_UD);
	send_datagrams(9);
	expect_datagrams(order);
}

TEST(trigger_nth)
{
	INJECT("drop nth=3");
	expect_order("12456789");
}

TEST(trigger_every)
{
	INJECT("drop every=3");
	expect_order("124578");
}

TEST(select_by_wr_id)
{
	rule("drop wr_id=4");
	INJECT("duplicate wr_id=0x7");
	expect_order("123567789");
}

TEST(select_by_psn_across_the_wrap)
{
	rule("drop psn=0xffffff");
	INJECT("drop-incoming psn=0");
	expect_order("1234589");
}

TEST(select_by_qp_and_device)
{
	struct endpoint answerer;

	connect_as(IBV_QPT_UD);
	add_rule("drop qp=%u every=3", requester.qp->qp_num);
	add_rule("drop dev=%s nth=1", requester.site.device);
	/* These two are for the other direction. */
	add_rule("duplicate qp=%u every=2", responder.qp->qp_num);
	add_rule("drop dev=%s nth=2", responder.site.device);
	send_datagrams(5);
	expect_datagrams("245");
	answerer = responder;
	responder = requester;
	requester = answerer;
	send_datagrams(4);
	expect_datagrams("1344");
	clear_rules();
}

/* Each opcode has its own status, which tells which rule has matched. */
TEST(select_by_opcode)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		enum ibv_wc_status status;
	} cases[] = {
		{ IBV_WR_SEND, IBV_WC_LOC_LEN_ERR },
		{ IBV_WR_SEND_WITH_IMM, IBV_WC_LOC_LEN_ERR },
		{ IBV_WR_RDMA_WRITE, IBV_WC_LOC_PROT_ERR },
		{ IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_LOC_PROT_ERR },
		{ IBV_WR_RDMA_READ, IBV_WC_BAD_RESP_ERR },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_FATAL_ERR },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_GENERAL_ERR },
		{ IBV_WR_LOCAL_INV, IBV_WC_REM_ABORT_ERR },
	};

	rule("status=loc_len_err opcode=send");
	rule("status=loc_prot_err opcode=write");
	rule("status=bad_resp_err opcode=read");
	rule("status=fatal_err opcode=cmp-swap");
	rule("status=general_err opcode=fetch-add");
	INJECT("status=rem_abort_err opcode=local-inv");
	connect_as(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		request(i, cases[i].opcode, 8);
		expect_completion(&requester.sends, i, cases[i].status);
		reconnect_pair();
	}
}

/* Prints which of 64 requests were lost, for the suite to compare between seeds. */
TEST(trigger_by_chance)
{
	int lost = 0;

	rule("drop opcode=write p=0.5");
	INJECT("drop opcode=send p=0");
	connect_as(IBV_QPT_UC);
	memset(requester.buffer, 1, 64);
	for (int i = 0; i < 64; i++) {
		struct work work;

		aim(&work, i, IBV_WR_RDMA_WRITE, 1);
		work.wr.wr.rdma.remote_addr += 100 + i;
		submit(&work);
		expect_completion(&requester.sends, i, IBV_WC_SUCCESS);
	}
	offer(7, 64);
	request(64, IBV_WR_SEND, 64);
	expect_completion(target.receives, 7, IBV_WC_SUCCESS);
	for (int i = 0; i < 64; i++) {
		putchar(target.buffer[100 + i] ? '.' : 'x');
		lost += !target.buffer[100 + i];
	}
	putchar('\n');
	CHECK(lost >= 16 && lost <= 48);
}
