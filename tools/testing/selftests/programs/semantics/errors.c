// SPDX-License-Identifier: GPL-2.0
/* Requests that must fail: with the right status, and without touching memory. */
#include "../fixture/fixture.h"

static const enum ibv_wr_opcode remote_opcodes[] = {
	IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
};

/* The request completes although it is unsignalled, and all behind it is flushed. */
static void expect_failure(struct work *work, enum ibv_wc_status status)
{
	struct work next;

	post_receive(&requester, 3, 64);
	prepare(&next, 2, IBV_WR_RDMA_READ, 0);
	work->wr.wr_id = 1;
	work->wr.send_flags = 0;
	work->wr.next = &next.wr;
	submit(work);
	expect_completion(&requester.sends, 1, status);
	expect_completion(&requester.sends, 2, IBV_WC_WR_FLUSH_ERR);
	expect_completion(&requester.receives, 3, IBV_WC_WR_FLUSH_ERR);
	expect_state(&requester, IBV_QPS_ERR);
}

/* @spoil changes responder.self, at which the request is then aimed. */
static void expect_access_errors(void (*spoil)(void))
{
	for (size_t i = 0; i < ARRAY_SIZE(remote_opcodes); i++) {
		struct work work;
		uint64_t before;

		CONTEXT("opcode %d", remote_opcodes[i]);
		connect_pair();
		before = *(uint64_t *)requester.buffer;
		spoil();
		prepare(&work, 1, remote_opcodes[i], 8);
		expect_failure(&work, IBV_WC_REM_ACCESS_ERR);
		CHECK(is_zero(responder.buffer, settings.buffer_size));
		CHECK_EQ(*(uint64_t *)requester.buffer, before);
		expect_state(&responder, IBV_QPS_ERR);
	}
}

static struct ibv_mr *register_again(struct ibv_pd *pd, size_t size, int access)
{
	struct ibv_mr *mr;

	CHECK(pd && (mr = ibv_reg_mr(pd, responder.buffer, size, access)));
	responder.self.rkey = mr->rkey;
	return mr;
}

static void use_wrong_key(void)
{
	responder.self.rkey ^= 1;
}

static void use_stale_key(void)
{
	CHECK_EQ(ibv_dereg_mr(register_again(responder.pd, 64, FULL_ACCESS)), 0);
}

static void use_other_pd(void)
{
	register_again(ibv_alloc_pd(responder.context), 64, FULL_ACCESS);
}

static void use_local_region(void)
{
	register_again(responder.pd, 64, IBV_ACCESS_LOCAL_WRITE);
}

static void use_short_region(void)
{
	register_again(responder.pd, 7, FULL_ACCESS);
}

static void use_wrapping_address(void)
{
	responder.self.buffer = -8ull;
}

TEST(remote_access_with_wrong_key)
{
	expect_access_errors(use_wrong_key);
}

TEST(remote_access_with_stale_key)
{
	expect_access_errors(use_stale_key);
}

TEST(remote_access_to_other_pd)
{
	expect_access_errors(use_other_pd);
}

TEST(remote_access_without_rights)
{
	expect_access_errors(use_local_region);
}

TEST(remote_access_past_the_end)
{
	expect_access_errors(use_short_region);
}

TEST(remote_access_at_wrapping_address)
{
	expect_access_errors(use_wrapping_address);
}

TEST(remote_access_disabled_on_qp)
{
	struct ibv_wc wc;

	settings.access = 0;
	for (size_t i = 0; i < ARRAY_SIZE(remote_opcodes); i++) {
		connect_pair();
		post(1, remote_opcodes[i], 8);
		WAIT_UNTIL(queue_poll(&requester.sends, &wc));
		/* Hardware differs on which of the two NAKs this is. */
		CHECK(wc.status == IBV_WC_REM_ACCESS_ERR || wc.status == IBV_WC_REM_INV_REQ_ERR);
		CHECK(is_zero(responder.buffer, settings.buffer_size));
	}
}

TEST(zero_length_access_needs_no_key)
{
	connect_pair();
	responder.self.rkey = 0;
	responder.self.buffer = 0;
	post(1, IBV_WR_RDMA_WRITE, 0);
	post(2, IBV_WR_RDMA_READ, 0);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
}

TEST(misaligned_atomic)
{
	struct work work;

	settings.extended = true; /* The classic interface would refuse it in user space. */
	connect_pair();
	responder.self.buffer += 4;
	prepare(&work, 1, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	expect_failure(&work, IBV_WC_REM_INV_REQ_ERR);
	CHECK(is_zero(responder.buffer, 64));
}

TEST(receive_too_small)
{
	struct work work;

	connect_pair();
	post_receive(&responder, 11, 2999);
	post_receive(&responder, 12, 3000);
	prepare(&work, 1, IBV_WR_SEND, 3000);
	expect_failure(&work, IBV_WC_REM_INV_REQ_ERR);
	expect_completion(&responder.receives, 11, IBV_WC_LOC_LEN_ERR);
	expect_completion(&responder.receives, 12, IBV_WC_WR_FLUSH_ERR);
	CHECK(is_zero(responder.buffer + 2999, 64));
}

TEST(receive_with_bad_lkey)
{
	struct work work;

	connect_pair();
	responder.mr->lkey ^= 1;
	post_receive(&responder, 11, 64);
	prepare(&work, 1, IBV_WR_SEND, 64);
	expect_failure(&work, IBV_WC_REM_OP_ERR);
	expect_completion(&responder.receives, 11, IBV_WC_LOC_PROT_ERR);
	CHECK(is_zero(responder.buffer, 64));
}

TEST(write_with_immediate_and_wrong_key)
{
	struct work work;

	connect_pair();
	post_receive(&responder, 11, 0);
	use_wrong_key();
	prepare(&work, 1, IBV_WR_RDMA_WRITE_WITH_IMM, 64);
	expect_failure(&work, IBV_WC_REM_ACCESS_ERR);
	expect_completion(&responder.receives, 11, IBV_WC_LOC_ACCESS_ERR);
}

TEST(invalidation_of_an_ordinary_region)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_LOCAL_INV, 0);
	work.wr.invalidate_rkey = requester.mr->rkey;
	expect_failure(&work, IBV_WC_MW_BIND_ERR);
}

TEST(send_with_bad_lkey)
{
	struct work work;

	connect_pair();
	post_receive(&responder, 11, 64);
	prepare(&work, 1, IBV_WR_SEND, 64);
	work.sge.lkey ^= 1;
	expect_failure(&work, IBV_WC_LOC_PROT_ERR);
	expect_no_completion(&responder.receives);
}

TEST(send_past_the_end_of_its_region)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.sge.addr += settings.buffer_size - 63;
	expect_failure(&work, IBV_WC_LOC_PROT_ERR);
	CHECK(is_zero(responder.buffer, 64));
}

TEST(read_into_read_only_region)
{
	struct ibv_mr *mr;
	struct work work;

	connect_pair();
	CHECK(mr = ibv_reg_mr(requester.pd, requester.buffer, 64, 0));
	prepare(&work, 1, IBV_WR_RDMA_READ, 64);
	work.sge.lkey = mr->lkey;
	expect_failure(&work, IBV_WC_LOC_PROT_ERR);
	CHECK(!is_zero(requester.buffer, 64));
}

TEST(local_error_lets_earlier_requests_finish)
{
	struct work good, bad;

	connect_pair();
	prepare(&good, 1, IBV_WR_RDMA_WRITE, 100000);
	prepare(&bad, 2, IBV_WR_RDMA_WRITE, 64);
	bad.sge.lkey ^= 1;
	good.wr.next = &bad.wr;
	submit(&good);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&requester.sends, 2, IBV_WC_LOC_PROT_ERR);
	CHECK(!memcmp(responder.buffer, requester.buffer, 100000));
}

/* Sends @size bytes, which are dropped, and then 100, which take the same receive. */
static void expect_drop(enum ibv_qp_type type, uint32_t size, uint32_t room)
{
	uint32_t header = type == IBV_QPT_UD ? GRH_SIZE : 0;

	settings.type = type;
	connect_pair();
	post_receive(&responder, 11, header + room);
	post(1, IBV_WR_SEND, size);
	post(2, IBV_WR_SEND, 100);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(&responder.receives, 11, IBV_WC_SUCCESS).byte_len, header + 100);
}

TEST(unreliable_message_beyond_its_receive_is_dropped)
{
	expect_drop(IBV_QPT_UD, 101, 100);
	expect_drop(IBV_QPT_UC, 3000, 2999);
}

TEST(datagram_beyond_the_mtu_is_not_sent)
{
	expect_drop(IBV_QPT_UD, 4097, 4097);
}

TEST(datagram_with_wrong_qkey_is_dropped)
{
	struct work work;

	settings.type = IBV_QPT_UD;
	connect_pair();
	post_receive(&responder, 11, 1024);
	prepare(&work, 1, IBV_WR_SEND, 64);
	work.wr.wr.ud.remote_qkey ^= 1;
	submit(&work);
	post(2, IBV_WR_SEND, 100);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(&responder.receives, 11, IBV_WC_SUCCESS).byte_len,
		 GRH_SIZE + 100);
}
