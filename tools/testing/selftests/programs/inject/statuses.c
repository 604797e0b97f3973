// SPDX-License-Identifier: GPL-2.0
/* Requests and receives that complete with a chosen status. */
#include "rules.h"

/* By their values. */
static const char *const names[] = {
	NULL, "loc_len_err", "loc_qp_op_err", "loc_eec_op_err", "loc_prot_err", "wr_flush_err",
	"mw_bind_err", "bad_resp_err", "loc_access_err", "rem_inv_req_err", "rem_access_err",
	"rem_op_err", "retry_exc_err", "rnr_retry_exc_err", "loc_rdd_viol_err", "rem_inv_rd_req_err",
	"rem_abort_err", "inv_eecn_err", "inv_eec_state_err", "fatal_err", "resp_timeout_err",
	"general_err",
};

/* A request that is not signalled fails between two others. Only the first of the three arrives. */
static void fail_request(uint64_t id, enum ibv_wr_opcode opcode, enum ibv_wc_status status)
{
	struct work before, failing, behind;

	memset(target.buffer, 0, 256);
	offer(107, 256);
	aim(&before, 101, IBV_WR_SEND, 4);
	aim(&failing, id, opcode, 8);
	aim(&behind, 102, IBV_WR_SEND, 200);
	failing.wr.send_flags = 0;
	before.wr.next = &failing.wr;
	failing.wr.next = &behind.wr;
	submit(&before);
	expect_completion(&requester.sends, 101, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(&requester.sends, id, status).qp_num, requester.qp->qp_num);
	expect_completion(&requester.sends, 102, IBV_WC_WR_FLUSH_ERR);
	expect_completion(target.receives, 107, IBV_WC_SUCCESS);
	CHECK(settings.type == IBV_QPT_UD || is_zero(target.buffer + 4, 252));
}

TEST(status_of_each_kind_fails_an_rc_qp)
{
	for (size_t status = 1; status < ARRAY_SIZE(names); status++)
		rule("status=%s wr_id=%zu", names[status], status);
	run_under_rules();
	connect_as(IBV_QPT_RC);
	for (size_t status = 1; status < ARRAY_SIZE(names); status++) {
		CONTEXT("%s", names[status]);
		post_receive(&requester, 108, 64);
		fail_request(status, IBV_WR_RDMA_WRITE, status);
		expect_completion(&requester.receives, 108, IBV_WC_WR_FLUSH_ERR);
		expect_state(&requester, IBV_QPS_ERR);
		reconnect_pair();
	}
	expect_working_pair();
}

TEST(status_on_xrc)
{
	INJECT("status=rem_access_err opcode=read");
	connect_as(IBV_QPT_XRC_SEND);
	fail_request(1, IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR);
	expect_state(&requester, IBV_QPS_ERR);
}

TEST(status_stops_only_the_send_queue_of_uc_and_ud)
{
	INJECT("status=loc_prot_err wr_id=1");
	for (enum ibv_qp_type type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
		CONTEXT("QP type %d", type);
		connect_as(type);
		post_receive(&requester, 108, 64);
		fail_request(1, IBV_WR_SEND, IBV_WC_LOC_PROT_ERR);
		expect_state(&requester, IBV_QPS_SQE);
		move_to(&requester, IBV_QPS_RTS);
		expect_working_pair();
		CHECK(!queue_poll(&requester.receives, &(struct ibv_wc){}));
	}
}

/* The requester hears of it by a NAK, as when the receive itself is at fault. */
static void fail_receive(uint64_t id, enum ibv_wc_status status, enum ibv_wc_status remote)
{
	offer(id, 64);
	offer(108, 64);
	request(101, IBV_WR_SEND, 64);
	expect_completion(target.receives, id, status);
	expect_completion(&requester.sends, 101, remote);
	expect_state(&responder, IBV_QPS_ERR);
	if (target.receives == &responder.receives)
		expect_completion(target.receives, 108, IBV_WC_WR_FLUSH_ERR);
}

TEST(status_of_each_kind_fails_a_receive)
{
	for (size_t status = 1; status < ARRAY_SIZE(names); status++)
		rule("status=%s opcode=recv wr_id=%zu", names[status], status);
	run_under_rules();
	connect_as(IBV_QPT_RC);
	for (size_t status = 1; status < ARRAY_SIZE(names); status++) {
		CONTEXT("%s", names[status]);
		fail_receive(status, status,
			     status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
		reconnect_pair();
	}
}

TEST(status_of_a_receive_on_the_other_transports)
{
	INJECT("status=loc_prot_err opcode=recv wr_id=1");
	connect_as(IBV_QPT_XRC_SEND);
	fail_receive(1, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
	connect_as(IBV_QPT_UC);
	fail_receive(1, IBV_WC_LOC_PROT_ERR, IBV_WC_SUCCESS);
	connect_as(IBV_QPT_UD);
	fail_receive(1, IBV_WC_LOC_PROT_ERR, IBV_WC_SUCCESS);
}
