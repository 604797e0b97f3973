// SPDX-License-Identifier: GPL-2.0
/* What XRC must not deliver. xrc_packets.py has the cases that no proper initiator produces. */
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "../fixture/inbox.h"

static struct ibv_xrcd *domain;
/* A proper SRQ, whose memory and rkey the refused requests use. */
static struct inbox inbox;

static void open_all(void)
{
	domain = connect_xrc_pair();
	inbox_open(&inbox, domain);
	inbox_offer(&inbox, 1, 0, INBOX_SIZE);
}

/* Tries each operation with the rkey of @owner through the SRQ @number. */
static void expect_refusals(struct inbox *owner, uint32_t number, bool sends,
			    enum ibv_wc_status status)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};

	memset(requester.buffer, 0x5a, 3000);
	for (size_t i = !sends; i < ARRAY_SIZE(opcodes); i++) {
		bool atomic = opcodes[i] == IBV_WR_ATOMIC_FETCH_AND_ADD;
		struct work work;

		CONTEXT("opcode %d", opcodes[i]);
		prepare_for(&work, owner, i, opcodes[i], atomic ? 8 : 3000);
		work.wr.qp_type.xrc.remote_srqn = number;
		submit(&work);
		expect_completion(&requester.sends, i, status);
		CHECK(is_zero(owner->buffer, INBOX_SIZE) && is_zero(inbox.buffer, INBOX_SIZE));
		CHECK(!memchr(requester.buffer, 0, 3000));
		reconnect_pair();
	}
	expect_no_completion(&owner->queue);

	/* The proper SRQ still has its receive. */
	post_to(&inbox, 9, IBV_WR_SEND, 3000);
	expect_completion(&requester.sends, 9, IBV_WC_SUCCESS);
	expect_completion(&inbox.queue, 1, IBV_WC_SUCCESS);
}

TEST(unknown_srq)
{
	open_all();
	expect_refusals(&inbox, 0xabcdef, true, IBV_WC_REM_INV_REQ_ERR);
}

TEST(destroyed_srq)
{
	struct inbox gone;

	open_all();
	inbox_open(&gone, domain);
	inbox_offer(&gone, 2, 0, INBOX_SIZE);
	CHECK_EQ(ibv_destroy_srq(gone.srq), 0);
	expect_refusals(&gone, gone.number, true, IBV_WC_REM_INV_REQ_ERR);
}

TEST(srq_of_another_domain)
{
	struct inbox foreign;

	open_all();
	inbox_open(&foreign, open_domain(responder.context, -1));
	inbox_offer(&foreign, 2, 0, INBOX_SIZE);
	expect_refusals(&foreign, foreign.number, true, IBV_WC_REM_INV_REQ_ERR);
}

/* No verb tells the number of such an SRQ, but the response to its command does. */
static uint32_t create_basic_srq(struct ibv_pd *pd)
{
	struct {
		struct ib_uverbs_create_srq_resp core;
		struct rxe_create_srq_resp driver;
	} response = {};
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_create_srq body;
	} command = {
		{ IB_USER_VERBS_CMD_CREATE_SRQ, sizeof(command) / 4, sizeof(response) / 4 },
		{ .response = (uintptr_t)&response, .pd_handle = pd->handle, .max_wr = 1, .max_sge = 1 },
	};

	CHECK_EQ(write(pd->context->cmd_fd, &command, sizeof(command)), sizeof(command));
	CHECK(response.driver.srq_num);
	return response.driver.srq_num;
}

TEST(srq_that_is_not_xrc)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_srq *basic;
	uint32_t number;

	open_all();
	CHECK(basic = ibv_create_srq(inbox.pd, &attr));
	CHECK_EQ(ibv_get_srq_num(basic, &number), EOPNOTSUPP);
	expect_refusals(&inbox, create_basic_srq(inbox.pd), true, IBV_WC_REM_INV_REQ_ERR);
}

TEST(rkey_of_another_pd)
{
	struct inbox other;

	open_all();
	inbox_open(&other, domain);
	expect_refusals(&other, inbox.number, false, IBV_WC_REM_ACCESS_ERR);
}

TEST(srq_number_beyond_24_bits)
{
	open_all();
	expect_refusals(&inbox, inbox.number | 1 << 24, true, IBV_WC_LOC_QP_OP_ERR);
}

/* The destruction races with a message of 4096 packets, and at least once lands within it. */
TEST(srq_destroyed_under_traffic)
{
	int interrupted = 0;

	settings.mtu = IBV_MTU_256;
	open_all();
	requester.buffer[0] = 1;
	for (int round = 0; round < 5 || !interrupted; round++) {
		struct inbox doomed;
		struct ibv_wc wc;

		CHECK(round < 100);
		inbox_open(&doomed, domain);
		inbox_offer(&doomed, 1, 0, INBOX_SIZE);
		post_to(&doomed, 2, IBV_WR_SEND, INBOX_SIZE);
		WAIT_UNTIL(*(volatile uint8_t *)doomed.buffer);
		CHECK_EQ(ibv_destroy_srq(doomed.srq), 0);
		CHECK_EQ(ibv_destroy_cq(doomed.queue.cq), 0);
		memset(doomed.buffer, 0, INBOX_SIZE);
		WAIT_UNTIL(queue_poll(&requester.sends, &wc));
		CHECK(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_REM_INV_REQ_ERR);
		interrupted += wc.status != IBV_WC_SUCCESS;
		CHECK(is_zero(doomed.buffer, INBOX_SIZE));
		CHECK_EQ(ibv_dereg_mr(doomed.mr), 0);
		CHECK_EQ(ibv_dealloc_pd(doomed.pd), 0);
		free(doomed.buffer);
		reconnect_pair();
	}
}

TEST(queues_that_do_not_exist)
{
	struct ibv_recv_wr *refused_receive, receive = {};
	struct ibv_send_wr *refused;
	struct ibv_qp_ex *qp;
	struct work work;

	open_all();
	prepare_for(&work, &inbox, 1, IBV_WR_SEND, 8);
	CHECK_EQ(ibv_post_send(responder.qp, &work.wr, &refused), EINVAL);
	CHECK_EQ(ibv_post_recv(responder.qp, &receive, &refused_receive), EINVAL);
	CHECK_EQ(ibv_post_recv(requester.qp, &receive, &refused_receive), EINVAL);
	CHECK_EQ(ibv_close_xrcd(domain), EBUSY);

	/* A request without an SRQ number must not go to that of an earlier one. */
	qp = ibv_qp_to_qp_ex(requester.qp);
	ibv_wr_start(qp);
	ibv_wr_send(qp);
	CHECK_EQ(ibv_wr_complete(qp), EINVAL);
	expect_no_completion(&inbox.queue);
}
