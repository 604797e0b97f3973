// SPDX-License-Identifier: GPL-2.0
/* Re-registration. */
#include <sys/mman.h>

#include "../fixture/fixture.h"

#define PAGE 4096

static void write_page(enum ibv_wc_status status)
{
	post(1, IBV_WR_RDMA_WRITE, PAGE);
	expect_completion(&requester.sends, 1, status);
}

static int change_access(int access)
{
	return ibv_rereg_mr(responder.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access);
}

static int move_region(void *start)
{
	return ibv_rereg_mr(responder.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, start, PAGE, 0);
}

static uint8_t *new_page(int protection)
{
	void *page = mmap(NULL, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

TEST(moved_region_keeps_its_key_and_leaves_the_old_range)
{
	uint8_t *page = new_page(PROT_READ | PROT_WRITE);

	connect_pair();
	CHECK_EQ(move_region(page), 0);
	CHECK_EQ(responder.mr->rkey, responder.self.rkey);
	responder.self.buffer = (uintptr_t)page;
	write_page(IBV_WC_SUCCESS);
	CHECK(!memcmp(page, requester.buffer, PAGE));
	responder.self.buffer = (uintptr_t)responder.buffer;
	write_page(IBV_WC_REM_ACCESS_ERR);
	CHECK(is_zero(responder.buffer, PAGE));
}

TEST(refused_change_leaves_the_region_as_it_was)
{
	struct ibv_mw_bind bind = { .wr_id = 2, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_mw *window;

	connect_pair();
	CHECK(move_region(new_page(PROT_NONE)) == IBV_REREG_MR_ERR_CMD && errno == EFAULT);
	CHECK(change_access(IBV_ACCESS_REMOTE_WRITE) == IBV_REREG_MR_ERR_CMD && errno == EINVAL);
	write_page(IBV_WC_SUCCESS);

	CHECK_EQ(change_access(FULL_ACCESS | IBV_ACCESS_MW_BIND), 0);
	CHECK(window = ibv_alloc_mw(responder.pd, IBV_MW_TYPE_1));
	bind.bind_info = (struct ibv_mw_bind_info){
		responder.mr, responder.self.buffer, PAGE, IBV_ACCESS_REMOTE_READ,
	};
	CHECK_EQ(ibv_bind_mw(responder.qp, window, &bind), 0);
	expect_completion(&responder.sends, 2, IBV_WC_SUCCESS);
	CHECK(change_access(0) == IBV_REREG_MR_ERR_CMD && errno == EBUSY);
	write_page(IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dealloc_mw(window), 0);
	CHECK_EQ(change_access(0), 0);
	write_page(IBV_WC_REM_ACCESS_ERR);
}

TEST(read_only_memory_does_not_become_writable)
{
	uint8_t *page = new_page(PROT_READ);

	connect_pair();
	CHECK_EQ(change_access(IBV_ACCESS_REMOTE_READ), 0);
	CHECK_EQ(move_region(page), 0);
	CHECK(change_access(FULL_ACCESS) == IBV_REREG_MR_ERR_CMD && errno == EFAULT);
	CHECK_EQ(mprotect(page, PAGE, PROT_READ | PROT_WRITE), 0);
	CHECK_EQ(change_access(FULL_ACCESS), 0);
	responder.self.buffer = (uintptr_t)page;
	write_page(IBV_WC_SUCCESS);
	CHECK(!memcmp(page, requester.buffer, PAGE));
}

TEST(region_changes_under_traffic)
{
	connect_pair();
	for (int round = 0; round < 50; round++) {
		post(1, IBV_WR_RDMA_WRITE, 200000);
		CHECK_EQ(change_access(FULL_ACCESS | (round % 2 ? IBV_ACCESS_ON_DEMAND : 0)), 0);
		expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	}
	CHECK(!memcmp(responder.buffer, requester.buffer, 200000));
}
