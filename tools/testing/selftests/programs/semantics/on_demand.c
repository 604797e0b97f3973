// SPDX-License-Identifier: GPL-2.0
/* Regions whose pages come and go. */
#include <sys/mman.h>

#include "../random.h"
#include "../fixture/paging.h"

#define SIZE (300 * 1024 + 3)

static void connect_on_demand(void)
{
	settings.buffer_size = 1 << 20;
	connect_pair();
	page_on_demand(&requester, requester.buffer, settings.buffer_size);
	page_on_demand(&responder, responder.buffer, settings.buffer_size);
}

static void drop_pages(struct endpoint *end)
{
	evict(end->buffer, settings.buffer_size);
}

/* Both ends get new pages, so a transfer through the old ones would not show. */
static void transfer(enum ibv_wr_opcode opcode, uint32_t size, int seed)
{
	uint32_t offset = settings.type == IBV_QPT_UD ? GRH_SIZE : 0;
	bool consumes_receive = opcode != IBV_WR_RDMA_READ;

	drop_pages(&requester);
	drop_pages(&responder);
	random_fill(seed, consumes_receive ? requester.buffer : responder.buffer, size);
	if (consumes_receive)
		post_receive(&responder, 2, offset + size);
	post(1, opcode, size);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	if (consumes_receive)
		expect_completion(&responder.receives, 2, IBV_WC_SUCCESS);
	CHECK(!is_zero(requester.buffer, size));
	CHECK_EQ(memcmp(requester.buffer, responder.buffer + offset, size), 0);
}

static void transfer_each_way(void)
{
	for (int round = 1; round <= 3; round++) {
		transfer(IBV_WR_SEND, SIZE, round);
		transfer(IBV_WR_RDMA_WRITE_WITH_IMM, SIZE, round + 10);
		transfer(IBV_WR_RDMA_READ, SIZE, round + 20);
	}
}

TEST(on_demand_pages_come_and_go)
{
	settings.rnr_retry = 0;
	connect_on_demand();
	transfer_each_way();
}

TEST(on_demand_implicit)
{
	connect_on_demand();
	page_on_demand(&requester, NULL, SIZE_MAX);
	page_on_demand(&responder, NULL, SIZE_MAX);
	transfer_each_way();
}

TEST(on_demand_loses_no_datagram)
{
	settings.type = IBV_QPT_UD;
	connect_on_demand();
	for (int round = 1; round <= 10; round++)
		transfer(IBV_WR_SEND, 200, round);
}

TEST(on_demand_atomic_happens_once)
{
	connect_on_demand();
	for (uint64_t round = 0; round < 10; round++) {
		drop_pages(&requester);
		post(1, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
		CHECK_EQ(*(uint64_t *)requester.buffer, round);
	}
}

/* A page that was only read is the shared zero page, which a write must not reach. */
TEST(on_demand_write_after_read)
{
	connect_on_demand();
	post(1, IBV_WR_RDMA_READ, 4096);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	random_fill(5, requester.buffer, 4096);
	post(2, IBV_WR_RDMA_WRITE, 4096);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK_EQ(memcmp(requester.buffer, responder.buffer, 4096), 0);
	CHECK(is_zero(responder.buffer + 4096, 4096));
}

TEST(on_demand_write_to_read_only_memory)
{
	connect_on_demand();
	transfer(IBV_WR_RDMA_WRITE_WITH_IMM, 4096, 1);
	CHECK_EQ(mprotect(responder.buffer, 4096, PROT_READ), 0);
	memset(requester.buffer, 0, 4096);
	post(1, IBV_WR_RDMA_WRITE, 4096);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
	CHECK(!is_zero(responder.buffer, 4096));
}

TEST(on_demand_send_from_unmapped_memory)
{
	connect_on_demand();
	CHECK_EQ(mprotect(requester.buffer + 8192, 4096, PROT_NONE), 0);
	post(1, IBV_WR_RDMA_WRITE, SIZE);
	expect_completion(&requester.sends, 1, IBV_WC_LOC_PROT_ERR);
}

TEST(on_demand_read_of_unmapped_memory)
{
	connect_on_demand();
	CHECK_EQ(mprotect(responder.buffer + 8192, 4096, PROT_NONE), 0);
	post(1, IBV_WR_RDMA_READ, SIZE);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
}

TEST(on_demand_through_a_window)
{
	struct ibv_mw_bind bind = {
		.wr_id = 1,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { .length = SIZE, .mw_access_flags = REMOTE_ACCESS },
	};
	struct ibv_mw *mw;
	struct ibv_mr *mr;

	connect_on_demand();
	CHECK(mr = ibv_reg_mr(responder.pd, responder.buffer, settings.buffer_size,
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND));
	CHECK(mw = ibv_alloc_mw(responder.pd, IBV_MW_TYPE_1));
	bind.bind_info.mr = mr;
	bind.bind_info.addr = responder.self.buffer += PAGE + 8;
	CHECK_EQ(ibv_bind_mw(responder.qp, mw, &bind), 0);
	expect_completion(&responder.sends, 1, IBV_WC_SUCCESS);
	responder.self.rkey = mw->rkey;
	post(2, IBV_WR_RDMA_WRITE, SIZE);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK_EQ(memcmp(requester.buffer, responder.buffer + PAGE + 8, SIZE), 0);
	drop_pages(&responder);
	post(3, IBV_WR_RDMA_READ, SIZE);
	expect_completion(&requester.sends, 3, IBV_WC_SUCCESS);
	CHECK(is_zero(requester.buffer, SIZE));
	CHECK_EQ(ibv_dereg_mr(mr), EBUSY);
	post(4, IBV_WR_RDMA_WRITE, SIZE + 1);
	expect_completion(&requester.sends, 4, IBV_WC_REM_ACCESS_ERR);
}
