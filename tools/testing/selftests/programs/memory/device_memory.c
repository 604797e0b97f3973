// SPDX-License-Identifier: GPL-2.0
/* Device memory, and importing it and other objects. */
#include <sys/wait.h>

#include "../fixture/fixture.h"

static struct ibv_dm *allocate(struct endpoint *end, size_t size)
{
	return ibv_alloc_dm(end->context, &(struct ibv_alloc_dm_attr){ .length = size });
}

static struct ibv_mr *register_part(struct ibv_dm *dm, uint64_t offset, size_t size)
{
	return ibv_reg_dm_mr(responder.pd, dm, offset, size, FULL_ACCESS | IBV_ACCESS_ZERO_BASED);
}

static size_t limit(void)
{
	struct ibv_device_attr_ex attr;

	CHECK_EQ(ibv_query_device_ex(responder.context, NULL, &attr), 0);
	return attr.max_dm_size;
}

/* Takes all of the device's memory, checks that it is blank, and fills it. */
static struct ibv_dm *take_all(void)
{
	uint8_t *bytes = malloc(limit());
	struct ibv_dm *dm = allocate(&responder, limit());

	CHECK(bytes && dm);
	CHECK(!allocate(&responder, 4) && errno == ENOMEM);
	bytes[0] = 1;
	CHECK_EQ(ibv_memcpy_from_dm(bytes, dm, 0, limit()), 0);
	CHECK(is_zero(bytes, limit()));
	CHECK_EQ(ibv_memcpy_to_dm(dm, 0, memset(bytes, 0xa5, limit()), limit()), 0);
	free(bytes);
	return dm;
}

static void expect_success(pid_t child)
{
	int status;

	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

TEST(device_memory_has_a_limit_and_starts_as_zeros)
{
	pid_t child = fork();

	/* The first owner exits without freeing anything. */
	if (child)
		expect_success(child);
	open_pair();
	if (!child)
		exit(!take_all());
	CHECK_EQ(limit(), 16 << 20);
	CHECK(!allocate(&responder, 0) && errno == EINVAL);
	CHECK(!allocate(&responder, limit() + 1) && errno == EINVAL);
	CHECK_EQ(ibv_free_dm(take_all()), 0);
	CHECK_EQ(ibv_free_dm(take_all()), 0);
}

TEST(access_outside_device_memory_fails)
{
	struct ibv_dm *dm;
	struct ibv_mr *mr;

	connect_pair();
	CHECK(dm = allocate(&responder, 10000));
	CHECK_EQ(ibv_memcpy_to_dm(dm, 9996, requester.buffer, 8), EFAULT);
	CHECK_EQ(ibv_memcpy_from_dm(responder.buffer, dm, -4ull, 8), EFAULT);
	CHECK_EQ(ibv_memcpy_to_dm(dm, 2, requester.buffer, 4), EINVAL);
	CHECK(!register_part(dm, 4, 10000) && errno == EINVAL);
	CHECK(!ibv_reg_dm_mr(responder.pd, dm, 0, 8, FULL_ACCESS) && errno == EINVAL);

	CHECK(mr = register_part(dm, 1000, 5000));
	CHECK_EQ(ibv_free_dm(dm), EBUSY);
	responder.self.buffer = 0;
	responder.self.rkey = mr->rkey;
	post(1, IBV_WR_RDMA_WRITE, 5000);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	responder.self.buffer = 1;
	post(2, IBV_WR_RDMA_WRITE, 5000);
	expect_completion(&requester.sends, 2, IBV_WC_REM_ACCESS_ERR);
	CHECK_EQ(ibv_memcpy_from_dm(responder.buffer, dm, 0, 10000), 0);
	CHECK(is_zero(responder.buffer, 1000) && is_zero(responder.buffer + 6000, 4000));
	CHECK(!memcmp(responder.buffer + 1000, requester.buffer, 5000));
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	CHECK_EQ(ibv_free_dm(dm), 0);
}

TEST(another_process_imports_the_objects)
{
	struct ibv_context *context;
	struct ibv_dm *dm, *shared;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	pid_t child;

	open_pair();
	CHECK(dm = allocate(&responder, 100));
	child = fork();
	if (!child) {
		CHECK(context = ibv_import_device(dup(responder.context->cmd_fd)));
		CHECK(pd = ibv_import_pd(context, responder.pd->handle));
		CHECK(mr = ibv_import_mr(pd, responder.mr->handle));
		CHECK(mr->rkey == responder.mr->rkey && mr->length == responder.mr->length);
		CHECK(!ibv_import_mr(pd, dm->handle) && !ibv_import_dm(context, mr->handle));
		CHECK(shared = ibv_import_dm(context, dm->handle));
		CHECK_EQ(ibv_memcpy_to_dm(shared, 0, requester.buffer, 100), 0);
		CHECK_EQ(ibv_memcpy_to_dm(shared, 4, requester.buffer, 100), EFAULT);
		ibv_unimport_dm(shared);
		ibv_unimport_mr(mr);
		ibv_unimport_pd(pd);
		exit(ibv_close_device(context));
	}
	expect_success(child);
	CHECK_EQ(ibv_memcpy_from_dm(responder.buffer, dm, 0, 100), 0);
	CHECK(!memcmp(responder.buffer, requester.buffer, 100));
	CHECK_EQ(ibv_free_dm(dm), 0);
	close_pair();
}
