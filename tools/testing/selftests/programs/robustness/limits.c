// SPDX-License-Identifier: GPL-2.0
/* What a program can make the driver hold: up to the limits, and at its cgroup's expense. */
#include "recipes.h"
#include "usage.h"

#define MIB (1 << 20)

static struct ibv_device_attr_ex device;
static const struct ibv_device_attr *const limits = &device.orig_attr;

static void open_and_query(void)
{
	recipes_open();
	CHECK_EQ(ibv_query_device_ex(responder.context, NULL, &device), 0);
}

#define REFUSED(call, error)                                                               \
	do {                                                                               \
		CONTEXT("%s", #call);                                                      \
		CHECK(!(call));                                                            \
		CHECK_EQ(errno, error);                                                    \
	} while (0)

#define CREATE_SRQ(...) \
	ibv_create_srq(responder.pd, &(struct ibv_srq_init_attr){ .attr = { __VA_ARGS__ } })

#define CREATE_QP(type, ...)                                                               \
	ibv_create_qp(responder.pd, &(struct ibv_qp_init_attr){                            \
		.send_cq = responder.sends.cq, .recv_cq = responder.receives.cq,           \
		.qp_type = type, .cap = { __VA_ARGS__ } })

/* The figures of Documentation/using.rst. */
TEST(reported_limits_are_the_documented_ones)
{
	struct ibv_port_attr port;

	open_and_query();
	CHECK_EQ(ibv_query_port(responder.context, 1, &port), 0);
	CHECK(limits->max_qp == 1 << 20 && limits->max_cq == 1 << 20 && limits->max_srq == 1 << 20);
	CHECK(limits->max_pd == 1 << 20 && limits->max_ah == 1 << 20);
	CHECK(limits->max_mr == 1 << 20 && limits->max_mw == 1 << 20);
	CHECK(limits->max_qp_wr == 1 << 20 && limits->max_srq_wr == 1 << 20);
	CHECK_EQ(limits->max_cqe, (1 << 19) - 1);
	CHECK(limits->max_sge == 32 && limits->max_sge_rd == 32 && limits->max_srq_sge == 32);
	CHECK(limits->max_qp_rd_atom == 128 && limits->max_qp_init_rd_atom == 128);
	CHECK_EQ(port.max_msg_sz, 1u << 31);
	CHECK_EQ(port.gid_tbl_len, 256);
	CHECK_EQ(limits->max_mcast_qp_attach, 64);
	CHECK_EQ(limits->max_total_mcast_qp_attach, 1 << 19);
	CHECK_EQ(device.max_dm_size, 16 * MIB);
	CHECK_EQ(device.tm_caps.max_num_tags, 4096);
}

/* The verbs suite has the limits of QPs and CQs. */
TEST(one_past_a_limit_is_refused)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct ibv_sge halves[2];
	struct ibv_srq *srq;
	struct work work;

	open_and_query();
	CHECK(CREATE_SRQ(limits->max_srq_wr, 1, 0));
	CHECK(srq = CREATE_SRQ(1, limits->max_srq_sge, 0));
	REFUSED(CREATE_SRQ(limits->max_srq_wr + 1, 1, 0), EINVAL);
	REFUSED(CREATE_SRQ(1, limits->max_srq_sge + 1, 0), EINVAL);
	CHECK_EQ(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = limits->max_srq_wr + 1 },
				IBV_SRQ_MAX_WR), EINVAL);
	CHECK_EQ(ibv_resize_cq(responder.sends.cq, limits->max_cqe + 1), EINVAL);
	CHECK(CREATE_QP(IBV_QPT_RC, 1, 1, 1, 1, 512));
	REFUSED(CREATE_QP(IBV_QPT_RC, 1, 1, 1, 1, 513), EINVAL);

	for (int members = 0; members <= limits->max_mcast_qp_attach; members++) {
		struct ibv_qp *qp = CREATE_QP(IBV_QPT_UD, 1, 1, 1, 1, 0);

		CHECK(qp);
		CHECK_EQ(ibv_attach_mcast(qp, &group, 0),
			 members < limits->max_mcast_qp_attach ? 0 : ENOMEM);
	}

	CONTEXT("a message of 2 GiB and a byte");
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 1 << 30);
	halves[0] = halves[1] = work.sge;
	halves[1].length++;
	work.wr.sg_list = halves;
	work.wr.num_sge = 2;
	if (!ibv_post_send(requester.qp, &work.wr, &(struct ibv_send_wr *){ NULL }))
		expect_completion(&requester.sends, 1, IBV_WC_LOC_LEN_ERR);
	CHECK(is_zero(responder.buffer, settings.buffer_size));
}

static const struct recipe *find_recipe(const char *name)
{
	const struct recipe *recipe = recipes;

	while (strcmp(recipe->name, name))
		recipe++;
	return recipe;
}

static void exhaust(const char *name, int limit)
{
	/* The fixture and the kernel's own QP have a few. */
	const int taken_at_most = 8;
	const struct recipe *recipe = find_recipe(name);
	void **objects = calloc(limit + 1, sizeof(*objects));
	int count = 0;

	CONTEXT("%s", name);
	while (count <= limit && (objects[count] = recipe->make()))
		count++;
	CHECK_EQ(errno, ENOMEM);
	printf("%s: %d of %d\n", name, count, limit);
	CHECK(count <= limit && count >= limit - taken_at_most);
	CHECK_EQ(recipe->unmake(objects[0]), 0);
	CHECK(objects[0] = recipe->make());
	while (count--)
		CHECK_EQ(recipe->unmake(objects[count]), 0);
	free(objects);
}

/* These fit a guest's memory, and cover both ways of counting: by a quota and by a table. */
TEST(objects_run_out_at_their_limit)
{
	open_and_query();
	exhaust("pd", limits->max_pd);
	exhaust("mw", limits->max_mw);
}

/* Rings are in neither figure. That they are charged shows in the next test. */
TEST(memory_is_charged_to_the_cgroup)
{
	/* The RDMA core allocates a struct and a handle for each object, and charges neither. */
	enum { COUNT = 150, CORE_SHARE = 4096 };
	static void *objects[32][COUNT];

	recipes_open();
	enter_cgroup();
	for (const struct recipe *recipe = recipes; recipe->name; recipe++) {
		long long held = kernel_memory(), charge = charged();

		CONTEXT("%s", recipe->name);
		for (int i = 0; i < COUNT; i++)
			CHECK(objects[recipe - recipes][i] = recipe->make());
		held = (kernel_memory() - held) / COUNT;
		charge = (charged() - charge) / COUNT;
		printf("%s: %lld bytes each, %lld charged\n", recipe->name, held, charge);
		if (memory_is_measurable())
			CHECK(held - charge < CORE_SHARE);
	}
}

TEST(full_cgroup_gives_enomem)
{
	struct ibv_cq *cq;

	open_and_query();
	enter_cgroup();
	write_file(CGROUP "/memory.max", "12M");
	REFUSED(ibv_create_cq(responder.context, limits->max_cqe, NULL, NULL, 0), ENOMEM);
	REFUSED(CREATE_QP(IBV_QPT_RC, limits->max_qp_wr, 1, 1, 1, 0), ENOMEM);
	REFUSED(CREATE_QP(IBV_QPT_RC, 1, limits->max_qp_wr, 1, 1, 0), ENOMEM);
	REFUSED(CREATE_SRQ(limits->max_srq_wr, 1, 0), ENOMEM);
	REFUSED(ibv_alloc_dm(responder.context, &(struct ibv_alloc_dm_attr){ .length = 15 * MIB }),
		ENOMEM);
	CHECK(cq = ibv_create_cq(responder.context, 1000, NULL, NULL, 0));
	CHECK_EQ(ibv_resize_cq(cq, limits->max_cqe), ENOMEM);
	CHECK_EQ(statistic(CGROUP "/memory.events", "oom_kill "), 0);
	expect_working_pair();
}
