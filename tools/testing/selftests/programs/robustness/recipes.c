// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <fcntl.h>

#include "../fixture/raw_pair.h"
#include "../fixture/inbox.h"
#include "recipes.h"

#define DEPTH 100
#define PAGE 4096

static struct ibv_xrcd *domain;
static struct ibv_dm *memory;
static struct ibv_pd *parent;
static struct ibv_wq *work_queue;
static struct ibv_rwq_ind_table *table;
static struct ibv_qp *spreader;

static void *allocate_ring(struct ibv_pd *, void *, size_t size, size_t alignment, uint64_t)
{
	return memset(aligned_alloc(alignment, size), 0, size);
}

static void free_ring(struct ibv_pd *, void *, void *ring, uint64_t)
{
	free(ring);
}

static void *make_dm(void)
{
	return ibv_alloc_dm(responder.context, &(struct ibv_alloc_dm_attr){ .length = PAGE });
}

static void *make_wq(void)
{
	return create_work_queue(DEPTH);
}

static void *make_table(void)
{
	return ibv_create_rwq_ind_table(responder.context, &(struct ibv_rwq_ind_table_init_attr){
		.ind_tbl = &work_queue });
}

static void *make_spreader(void)
{
	struct ibv_qp_init_attr_ex attr = spreading_by(table, IBV_RX_HASH_SRC_IPV4);

	return ibv_create_qp_ex(responder.context, &attr);
}

void recipes_open(void)
{
	struct ibv_parent_domain_init_attr attr = {
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
		.alloc = allocate_ring,
		.free = free_ring,
	};

	connect_pair();
	domain = open_domain(responder.context, -1);
	CHECK(memory = make_dm());
	CHECK(work_queue = make_wq());
	CHECK(table = make_table());
	CHECK(spreader = make_spreader());
	attr.pd = responder.pd;
	CHECK(parent = ibv_alloc_parent_domain(responder.context, &attr));
}

void recipes_close(void)
{
	CHECK_EQ(ibv_dealloc_pd(parent), 0);
	CHECK_EQ(ibv_destroy_qp(spreader), 0);
	CHECK_EQ(ibv_destroy_rwq_ind_table(table), 0);
	CHECK_EQ(ibv_destroy_wq(work_queue), 0);
	CHECK_EQ(ibv_free_dm(memory), 0);
	CHECK_EQ(ibv_close_xrcd(domain), 0);
	close_pair();
}

#define UNMAKE(name, verb)                                                                 \
	static int unmake_##name(void *object)                                             \
	{                                                                                  \
		return verb(object);                                                       \
	}

UNMAKE(context, ibv_close_device)
UNMAKE(pd, ibv_dealloc_pd)
UNMAKE(xrcd, ibv_close_xrcd)
UNMAKE(ah, ibv_destroy_ah)
UNMAKE(cq, ibv_destroy_cq)
UNMAKE(srq, ibv_destroy_srq)
UNMAKE(qp, ibv_destroy_qp)
UNMAKE(mr, ibv_dereg_mr)
UNMAKE(mw, ibv_dealloc_mw)
UNMAKE(dm, ibv_free_dm)
UNMAKE(wq, ibv_destroy_wq)
UNMAKE(table, ibv_destroy_rwq_ind_table)
UNMAKE(flow, ibv_destroy_flow)

/* Ends a recipe whose second step has returned @error. */
static void *unless(int error, void *object, int (*unmake)(void *))
{
	if (!error)
		return object;
	error = error < 0 ? errno : error;
	CHECK_EQ(unmake(object), 0);
	errno = error;
	return NULL;
}

static void *make_context(void)
{
	return ibv_open_device(responder.context->device);
}

static void *make_pd(void)
{
	return ibv_alloc_pd(responder.context);
}

static void *make_xrcd(void)
{
	return ibv_open_xrcd(responder.context, &(struct ibv_xrcd_init_attr){
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT });
}

static void *make_ah(void)
{
	struct ibv_qp_attr attr;

	endpoint_transition(&responder, IBV_QPS_INIT, IBV_QPS_RTR, &attr);
	return ibv_create_ah(responder.pd, &attr.ah_attr);
}

static void *make_cq(void)
{
	return ibv_create_cq(responder.context, DEPTH, NULL, NULL, 0);
}

static void *make_resized_cq(void)
{
	struct ibv_cq *cq = make_cq();

	return cq ? unless(ibv_resize_cq(cq, 2 * DEPTH), cq, unmake_cq) : NULL;
}

static struct ibv_srq *create_srq(enum ibv_srq_type type)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = type,
		.pd = responder.pd,
		.xrcd = domain,
		.cq = responder.receives.cq,
		.tm_cap = { .max_num_tags = DEPTH, .max_ops = 1 },
	};

	if (type != IBV_SRQT_BASIC)
		attr.comp_mask |= IBV_SRQ_INIT_ATTR_CQ |
				  (type == IBV_SRQT_TM ? IBV_SRQ_INIT_ATTR_TM : IBV_SRQ_INIT_ATTR_XRCD);
	return ibv_create_srq_ex(responder.context, &attr);
}

static void *make_resized_srq(void)
{
	struct ibv_srq *srq = create_srq(IBV_SRQT_BASIC);
	struct ibv_srq_attr attr = { .max_wr = 2 * DEPTH };

	return srq ? unless(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR), srq, unmake_srq) : NULL;
}

static void *make_xrc_srq(void)
{
	return create_srq(IBV_SRQT_XRC);
}

static void *make_tag_srq(void)
{
	struct ibv_srq *srq = create_srq(IBV_SRQT_TM);
	struct ibv_sge sge = { responder.self.buffer, PAGE, responder.mr->lkey };
	struct ibv_ops_wr *refused, add = { .opcode = IBV_WR_TAG_ADD, .tm.add = { 0, &sge, 1 } };

	return srq ? unless(ibv_post_srq_ops(srq, &add, &refused), srq, unmake_srq) : NULL;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = type,
		.send_cq = responder.sends.cq,
		.recv_cq = type == IBV_QPT_XRC_SEND ? NULL : responder.receives.cq,
		.cap = { DEPTH, type == IBV_QPT_XRC_SEND ? 0 : DEPTH, 1, 1, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};

	return ibv_create_qp_ex(responder.context, &attr);
}

static void *make_connected_qp(void)
{
	struct ibv_qp *qp = create_qp(responder.pd, IBV_QPT_RC);
	int error = 0;

	for (int state = IBV_QPS_RESET; qp && !error && state < IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr;
		int mask = endpoint_transition(&responder, state, state + 1, &attr);

		error = ibv_modify_qp(qp, &attr, mask);
	}
	return qp ? unless(error, qp, unmake_qp) : NULL;
}

static void *make_qp_in_own_memory(void)
{
	return create_qp(parent, IBV_QPT_UC);
}

static void *make_xrc_initiator(void)
{
	return create_qp(responder.pd, IBV_QPT_XRC_SEND);
}

static void *make_xrc_target(void)
{
	return ibv_create_qp_ex(responder.context, &(struct ibv_qp_init_attr_ex){
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain });
}

/* A group of its own, of either IP version. */
static union ibv_gid group_of(const struct ibv_qp *qp)
{
	union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, 239, 1, qp->qp_num >> 8, qp->qp_num } };
	union ibv_gid ipv6 = { .raw = { 0xff, 0x0e, [14] = qp->qp_num >> 8, qp->qp_num } };

	return is_ipv4(responder.self.gid) ? ipv4 : ipv6;
}

static void *make_group_member(void)
{
	struct ibv_qp *qp = create_qp(responder.pd, IBV_QPT_UD);
	union ibv_gid group;

	if (!qp)
		return NULL;
	group = group_of(qp);
	return unless(ibv_attach_mcast(qp, &group, 0), qp, unmake_qp);
}

static int unmake_group_member(void *qp)
{
	union ibv_gid group = group_of(qp);

	return ibv_detach_mcast(qp, &group, 0) ?: ibv_destroy_qp(qp);
}

/* The responder's namespace has joined the group. */
static void check_group_member(void *qp)
{
	union ibv_gid group = group_of(qp);
	char text[INET6_ADDRSTRLEN], command[128];

	CHECK(group.raw[0] ? inet_ntop(AF_INET6, group.raw, text, sizeof(text)) :
			     inet_ntop(AF_INET, group.raw + 12, text, sizeof(text)));
	snprintf(command, sizeof(command), "ip -n ns1 maddress | grep -qwF %s", text);
	CHECK_EQ(system(command), 0);
}

static void *make_mr(void)
{
	return ibv_reg_mr(responder.pd, responder.buffer, settings.buffer_size, FULL_ACCESS);
}

static void *make_moved_mr(void)
{
	struct ibv_mr *mr = ibv_reg_mr(responder.pd, responder.buffer, PAGE, FULL_ACCESS);
	int changes = IBV_REREG_MR_CHANGE_TRANSLATION;

	if (!mr)
		return NULL;
	return unless(ibv_rereg_mr(mr, changes, NULL, responder.buffer + PAGE, PAGE, 0), mr, unmake_mr);
}

static void *make_prefetched_mr(void)
{
	struct ibv_sge sge = { responder.self.buffer, 20 * PAGE, 0 };
	struct ibv_mr *mr = ibv_reg_mr(responder.pd, responder.buffer, sge.length,
				       FULL_ACCESS | IBV_ACCESS_ON_DEMAND);

	if (!mr)
		return NULL;
	sge.lkey = mr->lkey;
	return unless(ibv_advise_mr(responder.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
				    IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1), mr, unmake_mr);
}

static void *make_dm_mr(void)
{
	return ibv_reg_dm_mr(responder.pd, memory, 0, PAGE, FULL_ACCESS | IBV_ACCESS_ZERO_BASED);
}

static void *make_mw(void)
{
	return ibv_alloc_mw(responder.pd, IBV_MW_TYPE_2);
}

static void *make_raw_qp(void)
{
	return create_qp(responder.pd, IBV_QPT_RAW_PACKET);
}

static void *make_flow(void)
{
	struct rule rule = rule_for_tests(0);

	return ibv_create_flow(spreader, &rule.attr);
}

#define RECIPE(what, kind, ...) { #what, make_##what, .unmake = unmake_##kind, __VA_ARGS__ }

const struct recipe recipes[] = {
	RECIPE(context, context),
	RECIPE(pd, pd),
	RECIPE(xrcd, xrcd),
	RECIPE(ah, ah),
	RECIPE(resized_cq, cq),
	RECIPE(resized_srq, srq),
	RECIPE(xrc_srq, srq),
	RECIPE(tag_srq, srq),
	RECIPE(connected_qp, qp),
	RECIPE(qp_in_own_memory, qp),
	RECIPE(xrc_initiator, qp),
	RECIPE(xrc_target, qp),
	RECIPE(group_member, group_member, check_group_member),
	RECIPE(mr, mr),
	RECIPE(moved_mr, mr),
	RECIPE(prefetched_mr, mr),
	RECIPE(dm, dm),
	RECIPE(dm_mr, mr),
	RECIPE(mw, mw),
	RECIPE(raw_qp, qp),
	RECIPE(wq, wq),
	RECIPE(table, table),
	RECIPE(spreader, qp),
	RECIPE(flow, flow),
	{},
};
