// SPDX-License-Identifier: GPL-2.0
/* Two ends that do not agree, and messages that their receiver cannot take. */
#include "twins.h"

/* For requests that are meant to run out of retries. */
static void give_up_soon(void)
{
	settings.timeout = 14;
	settings.retry_cnt = 1;
}

TWINS(wrong_peer)
{
	if (wrong)
		give_up_soon();
	open_pair();
	requester.self.qpn += wrong ? 1000 : 0;
	connect_ends();
	post(1, IBV_WR_RDMA_WRITE, 8);
	expect_sent(1, wrong ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

TWINS(mtu_mismatch)
{
	open_pair();
	if (wrong)
		responder.settings.mtu = IBV_MTU_512;
	connect_ends();
	post(1, IBV_WR_RDMA_WRITE, 8);
	expect_sent(1, IBV_WC_SUCCESS);
}

/* The WRITE is taken for a duplicate, and so succeeds without an effect. */
TWINS(psn_mismatch)
{
	struct address told;

	open_pair();
	told = requester.self;
	told.psn += wrong;
	endpoint_connect(&requester, responder.self);
	endpoint_connect(&responder, told);
	post(1, IBV_WR_RDMA_WRITE, 8);
	expect_sent(1, IBV_WC_SUCCESS);
	CHECK_EQ(is_zero(responder.buffer, 8), wrong);
}

TWINS(read_depth)
{
	struct work first, second;
	struct ibv_wc wc;

	open_pair();
	responder.settings.rd_atomic = wrong ? 1 : 2;
	connect_ends();
	prepare(&first, 1, IBV_WR_RDMA_READ, 8);
	prepare(&second, 2, IBV_WR_RDMA_READ, 8);
	first.wr.next = &second.wr;
	submit(&first);
	for (int i = 0; i < 2; i++)
		WAIT_UNTIL(queue_poll(&requester.sends, &wc));
	CHECK(wrong || wc.status == IBV_WC_SUCCESS);
}

/* With retries to spare, the twin may send before its peer is ready. */
TWINS(peer_not_ready)
{
	uint64_t dropped;

	if (wrong)
		give_up_soon();
	else
		settings.timeout = 17;
	open_pair();
	dropped = counter(&responder, "drop_qp_state");
	endpoint_connect(&requester, responder.self);
	post(1, IBV_WR_RDMA_WRITE, 8);
	WAIT_UNTIL(counter(&responder, "drop_qp_state") > dropped);
	if (!wrong)
		endpoint_connect(&responder, requester.self);
	expect_sent(1, wrong ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

TWINS(no_receive)
{
	uint64_t refused;

	settings.rnr_retry = wrong ? 0 : 7;
	connect_pair();
	refused = counter(&responder, "send_rnr_err");
	post(1, IBV_WR_SEND, 8);
	WAIT_UNTIL(counter(&responder, "send_rnr_err") > refused);
	if (!wrong)
		post_receive(&responder, 2, 8);
	expect_sent(1, wrong ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

TWINS(recv_too_short)
{
	connect_pair();
	post_receive(&responder, 1, 64 - wrong);
	post(2, IBV_WR_SEND, 64);
	expect_received(1, wrong ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS);
}

/* The send succeeds either way. If the message is @lost, @end counts that as @reason. */
static void send_unreliably(struct work *work, bool lost, struct endpoint *end, const char *reason)
{
	uint64_t before = counter(end, reason);

	submit(work);
	expect_sent(work->wr.wr_id, IBV_WC_SUCCESS);
	WAIT_UNTIL(!lost || counter(end, reason) > before);
	if (!lost)
		expect_received(1, IBV_WC_SUCCESS);
}

TWINS(peer_not_ready__ud)
{
	struct work work;

	settings.type = IBV_QPT_UD;
	open_pair();
	endpoint_connect(&requester, responder.self);
	endpoint_advance(&responder, wrong ? IBV_QPS_INIT : IBV_QPS_RTR);
	post_receive(&responder, 1, GRH_SIZE + 64);
	prepare(&work, 2, IBV_WR_SEND, 64);
	send_unreliably(&work, wrong, &responder, "drop_qp_state");
}

TWINS(no_receive__uc)
{
	struct work work;

	settings.type = IBV_QPT_UC;
	connect_pair();
	if (!wrong)
		post_receive(&responder, 1, 64);
	prepare(&work, 2, IBV_WR_SEND, 64);
	send_unreliably(&work, wrong, &responder, "drop_no_receive");
}

TWINS(bad_rkey__uc)
{
	struct work work;

	settings.type = IBV_QPT_UC;
	connect_pair();
	post_receive(&responder, 1, 0);
	prepare(&work, 2, IBV_WR_RDMA_WRITE_WITH_IMM, 64);
	work.wr.wr.rdma.rkey ^= wrong;
	send_unreliably(&work, wrong, &responder, "drop_refused");
}

static void prepare_datagram(struct work *work, uint32_t size, uint32_t room)
{
	settings.type = IBV_QPT_UD;
	connect_pair();
	post_receive(&responder, 1, room);
	prepare(work, 2, IBV_WR_SEND, size);
}

TWINS(recv_too_short__grh)
{
	struct work work;

	prepare_datagram(&work, 64, wrong ? 64 : GRH_SIZE + 64);
	send_unreliably(&work, wrong, &responder, "drop_refused");
}

TWINS(datagram_too_long)
{
	struct work work;

	prepare_datagram(&work, 4096 + wrong, 8192);
	send_unreliably(&work, wrong, &requester, "send_err");
}

TWINS(wrong_qkey)
{
	struct work work;

	prepare_datagram(&work, 64, GRH_SIZE + 64);
	work.wr.wr.ud.remote_qkey += wrong;
	send_unreliably(&work, wrong, &responder, "drop_bad_qkey");
}
