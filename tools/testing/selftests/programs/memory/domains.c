// SPDX-License-Identifier: GPL-2.0
/* Parent and thread domains. */
#include <rdma/ib_user_ioctl_verbs.h>

#include "../fixture/fixture.h"

/* The values of enum rxe_rs_resource. */
enum { SQ = 1, RQ, SRQ, CQ };

static struct ibv_pd *parent;

/* What the allocator has handed out, by the kind of ring, and what it does next. */
static struct pool {
	struct { uint8_t *start; size_t size; } rings[CQ + 1];
	uint64_t failing_kind;
	size_t misalignment;
} pool;

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment, uint64_t type)
{
	uint32_t kind = type;

	CHECK(pd == parent && context == &pool && type >> 32 == RDMA_DRIVER_RXE);
	CHECK(kind >= SQ && kind <= CQ && !pool.rings[kind].start);
	if (kind == pool.failing_kind)
		return NULL;
	pool.rings[kind].size = size;
	pool.rings[kind].start = memset(aligned_alloc(alignment, size + alignment), 0, size);
	return pool.rings[kind].start + pool.misalignment;
}

static void release(struct ibv_pd *pd, void *context, void *start, uint64_t type)
{
	uint8_t **ring = &pool.rings[(uint32_t)type].start;

	CHECK(pd == parent && context == &pool && start == *ring + pool.misalignment);
	free(*ring);
	*ring = NULL;
}

static void open_parent(struct ibv_td *td)
{
	struct ibv_parent_domain_init_attr attr = {
		responder.pd, td,
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		allocate, release, &pool,
	};

	CHECK(parent = ibv_alloc_parent_domain(responder.context, &attr));
}

static struct ibv_qp *create_qp(struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = responder.sends.cq,
		.recv_cq = responder.receives.cq,
		.srq = srq,
		.cap = { 64, 128, 2, 1, 70 },
		.qp_type = IBV_QPT_RC,
	};

	return ibv_create_qp(parent, &attr);
}

static bool ring_holds(int kind, uint64_t id)
{
	return memmem(pool.rings[kind].start, pool.rings[kind].size, &id, sizeof(id));
}

static bool pool_is_whole(void)
{
	return !pool.rings[SQ].start && !pool.rings[RQ].start && !pool.rings[SRQ].start &&
	       !pool.rings[CQ].start;
}

TEST(rings_live_in_the_allocators_memory)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = 256, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD };
	struct ibv_send_wr empty = { .wr_id = 0x5e4d5e4d5e4d, .opcode = IBV_WR_RDMA_WRITE };
	struct ibv_td *td;

	open_pair();
	CHECK(td = ibv_alloc_td(responder.context, &(struct ibv_td_init_attr){}));
	open_parent(td);
	cq.parent_domain = parent;
	CHECK(responder.receives.cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(responder.context, &cq)));
	CHECK_EQ(ibv_destroy_qp(responder.qp), 0);
	CHECK(responder.qp = create_qp(NULL));
	responder.self.qpn = responder.qp->qp_num;
	connect_ends();
	/* Past the end of each ring that is used. */
	for (int round = 0; round < 520; round++)
		expect_working_pair();
	empty.send_flags = IBV_SEND_SIGNALED;
	endpoint_post(&responder, &empty);
	expect_completion(&responder.sends, empty.wr_id, IBV_WC_SUCCESS);
	CHECK(ring_holds(SQ, empty.wr_id) && ring_holds(RQ, 901) && ring_holds(CQ, 901));

	CHECK_EQ(ibv_resize_cq(responder.receives.cq, 2000), 0);
	CHECK(!pool.rings[CQ].start);
	expect_working_pair();

	CHECK_EQ(ibv_dealloc_td(td), EBUSY);
	CHECK_EQ(ibv_dereg_mr(responder.mr), 0);
	CHECK_EQ(ibv_destroy_qp(responder.qp), 0);
	CHECK_EQ(ibv_dealloc_pd(responder.pd), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(parent), EBUSY);
	CHECK_EQ(ibv_destroy_cq(responder.receives.cq), 0);
	CHECK(pool_is_whole());
	CHECK_EQ(ibv_dealloc_pd(parent), 0);
	CHECK_EQ(ibv_dealloc_td(td), 0);
	CHECK_EQ(ibv_dealloc_pd(responder.pd), 0);
}

TEST(failing_allocator_leaks_nothing)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 100, .max_sge = 3 } };
	struct ibv_srq *srq;
	struct ibv_qp *qp;

	open_pair();
	open_parent(NULL);
	pool.failing_kind = RQ;
	CHECK(!create_qp(NULL) && errno == ENOMEM);
	CHECK(pool_is_whole());
	pool.misalignment = 64;
	CHECK(!ibv_create_srq(parent, &attr) && errno == EINVAL);
	CHECK(pool_is_whole());

	pool.misalignment = 0;
	CHECK(srq = ibv_create_srq(parent, &attr));
	CHECK(qp = create_qp(srq));
	CHECK(pool.rings[SRQ].start && pool.rings[SQ].start);
	CHECK_EQ(ibv_destroy_qp(qp), 0);
	CHECK_EQ(ibv_destroy_srq(srq), 0);
	CHECK(pool_is_whole());
	CHECK_EQ(ibv_dealloc_pd(parent), 0);
}
