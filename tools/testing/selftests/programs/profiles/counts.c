// SPDX-License-Identifier: GPL-2.0
/* The numbers of objects. The suite runs these only where the numbers are small. */
#include <sys/wait.h>

#include "profile.h"

static void *create_pd(void)
{
	return ibv_alloc_pd(requester.context);
}

static void *create_mr(void)
{
	return ibv_reg_mr(requester.pd, requester.buffer, 64, 0);
}

static void *create_cq(void)
{
	return ibv_create_cq(requester.context, 1, NULL, NULL, 0);
}

static void *create_qp(void)
{
	struct ibv_qp_init_attr_ex attr = small_qp(IBV_QPT_RC);

	return ibv_create_qp_ex(requester.context, &attr);
}

static void *create_ah(void)
{
	struct ibv_qp_attr attr;

	endpoint_transition(&requester, IBV_QPS_INIT, IBV_QPS_RTR, &attr);
	return ibv_create_ah(requester.pd, &attr.ah_attr);
}

/* Returns the last one. The pair has @taken already. */
static void *exhaust(const char *row, void *(*create)(void), uint64_t taken)
{
	void *last = NULL;

	CONTEXT("%s", row);
	for (; taken < limit(row); taken++)
		CHECK(last = create());
	REFUSED(create(), ENOMEM);
	return last;
}

/* Destroying one makes room for exactly one. */
#define CHECK_COUNT(object, destroy, taken)                                                \
	do {                                                                               \
		CHECK_EQ(destroy(exhaust("max_" #object, create_##object, taken)), 0);     \
		exhaust("max_" #object, create_##object, limit("max_" #object) - 1);       \
	} while (0)

TEST(count_of_each_object)
{
	open_small_pair();
	CHECK_COUNT(pd, ibv_dealloc_pd, 2);
	CHECK_COUNT(mr, ibv_dereg_mr, 2);
	CHECK_COUNT(cq, ibv_destroy_cq, 4);
	CHECK_COUNT(qp, ibv_destroy_qp, 2);
	CHECK_COUNT(ah, ibv_destroy_ah, 0);
}

TEST(count_is_shared_with_children_and_returned_at_their_exit)
{
	int status;

	open_small_pair();
	if (!fork()) {
		open_small_pair();
		exhaust("max_qp", create_qp, 4);
		exit(0);
	}
	CHECK(wait(&status) > 0 && !status);
	exhaust("max_qp", create_qp, 2);
}

TEST(count_ignores_what_failed)
{
	open_small_pair();
	for (uint64_t i = 0; i < limit("max_mr"); i++)
		REFUSED(ibv_reg_mr(requester.pd, NULL, 64, 0), EFAULT);
	exhaust("max_mr", create_mr, 2);
}
