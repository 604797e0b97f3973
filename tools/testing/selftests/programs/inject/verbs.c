// SPDX-License-Identifier: GPL-2.0
/* Each verb of a process fails with the chosen errno, changes nothing, and then succeeds. */
#include <arpa/inet.h>
#include <fcntl.h>

#include "../fixture/raw_pair.h"
#include "rules.h"

/* No verb fails like this by itself. */
#define CHOSEN EXDEV

#define CREATED_AT_SECOND_TRY(call)                                                        \
	({                                                                                 \
		typeof(call) object_;                                                      \
		CONTEXT("%s", #call);                                                      \
		CHECK(!(call));                                                            \
		CHECK_EQ(errno, CHOSEN);                                                   \
		CHECK(object_ = (call));                                                   \
		object_;                                                                   \
	})

#define DONE_AT_SECOND_TRY(call, unchanged)                                                \
	do {                                                                               \
		CONTEXT("%s", #call);                                                      \
		CHECK_EQ(call, CHOSEN);                                                    \
		CHECK(unchanged);                                                          \
		CHECK_EQ(call, 0);                                                         \
	} while (0)

static void fail_once(const char *const *verbs)
{
	while (*verbs)
		rule("fail=EXDEV verb=%s nth=1", *verbs++);
	run_under_rules();
}

#define FAIL_ONCE(...) fail_once((const char *const[]){ __VA_ARGS__, NULL })

static enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	return query(&(struct endpoint){ .qp = qp }).qp_state;
}

TEST(fail_the_verbs_of_a_connection)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_context *context;
	struct ibv_device **devices;
	static char buffer[64];
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	FAIL_ONCE("open_device", "alloc_pd", "reg_mr", "create_cq", "create_qp", "modify_qp");
	CHECK((devices = ibv_get_device_list(NULL)) && devices[0]);
	context = CREATED_AT_SECOND_TRY(ibv_open_device(devices[0]));
	pd = CREATED_AT_SECOND_TRY(ibv_alloc_pd(context));
	mr = CREATED_AT_SECOND_TRY(ibv_reg_mr(pd, buffer, sizeof(buffer), 0));
	init.send_cq = init.recv_cq = CREATED_AT_SECOND_TRY(ibv_create_cq(context, 1, NULL, NULL, 0));
	qp = CREATED_AT_SECOND_TRY(ibv_create_qp(pd, &init));
	DONE_AT_SECOND_TRY(ibv_modify_qp(qp, &attr, mask), state_of(qp) == IBV_QPS_RESET);
	CHECK_EQ(ibv_destroy_qp(qp), 0);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	CHECK_EQ(ibv_destroy_cq(init.send_cq), 0);
	CHECK_EQ(ibv_dealloc_pd(pd), 0);
}

static uint32_t limit_of(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	CHECK_EQ(ibv_query_srq(srq, &attr), 0);
	return attr.srq_limit;
}

TEST(fail_the_verbs_of_other_objects)
{
	struct ibv_xrcd_init_attr xrcd = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_srq_init_attr srq_attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_srq_attr limit = { .srq_limit = 2 };
	struct ibv_alloc_dm_attr dm = { .length = 64 };
	struct ibv_qp_attr attr;
	struct ibv_srq *srq;
	union ibv_gid group;

	FAIL_ONCE("open_xrcd", "alloc_mw", "alloc_dm", "create_ah", "resize_cq", "create_srq",
		  "modify_srq", "attach_mcast");
	settings.type = IBV_QPT_UD;
	open_pair();
	endpoint_transition(&requester, IBV_QPS_INIT, IBV_QPS_RTR, &attr);
	CHECK(inet_pton(AF_INET6, "::ffff:239.1.2.4", &group));
	CREATED_AT_SECOND_TRY(ibv_open_xrcd(requester.context, &xrcd));
	CREATED_AT_SECOND_TRY(ibv_alloc_mw(requester.pd, IBV_MW_TYPE_2));
	CREATED_AT_SECOND_TRY(ibv_alloc_dm(requester.context, &dm));
	CREATED_AT_SECOND_TRY(ibv_create_ah(requester.pd, &attr.ah_attr));
	DONE_AT_SECOND_TRY(ibv_resize_cq(requester.sends.cq, 1000), requester.sends.cq->cqe < 1000);
	srq = CREATED_AT_SECOND_TRY(ibv_create_srq(requester.pd, &srq_attr));
	DONE_AT_SECOND_TRY(ibv_modify_srq(srq, &limit, IBV_SRQ_LIMIT), limit_of(srq) == 0);
	DONE_AT_SECOND_TRY(ibv_attach_mcast(requester.qp, &group, 0),
			   ibv_detach_mcast(requester.qp, &group, 0) == EINVAL);
}

TEST(fail_the_verbs_of_raw_packets)
{
	struct rule flow = rule_for_tests(0);

	FAIL_ONCE("create_wq", "create_flow");
	open_raw_pair();
	CREATED_AT_SECOND_TRY(create_work_queue(4));
	CREATED_AT_SECOND_TRY(ibv_create_flow(responder.qp, &flow.attr));
}

TEST(fail_a_reregistration)
{
	FAIL_ONCE("rereg_mr");
	connect_as(IBV_QPT_RC);
	CHECK_EQ(ibv_rereg_mr(responder.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
		 IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, CHOSEN);
	expect_working_pair();
	CHECK_EQ(ibv_rereg_mr(responder.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0), 0);
}

/* A request that was refused is never sent. */
TEST(fail_a_post)
{
	struct ibv_send_wr *refused = NULL;
	struct work work;

	FAIL_ONCE("post_send");
	connect_as(IBV_QPT_RC);
	aim(&work, 1, IBV_WR_RDMA_WRITE, 2000);
	CHECK_EQ(ibv_post_send(requester.qp, &work.wr, &refused), CHOSEN);
	CHECK(refused == &work.wr);
	expect_working_pair();
	CHECK(is_zero(target.buffer + 1000, 1000));
}

TEST(fail_any_verb_of_one_qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };

	connect_as(IBV_QPT_RC);
	add_rule("fail=EXDEV dev=%s qp=%u", responder.site.device, responder.qp->qp_num);
	CHECK_EQ(ibv_modify_qp(responder.qp, &attr, IBV_QP_STATE), CHOSEN);
	CHECK(ibv_alloc_pd(responder.context));
	expect_working_pair();
	move_to(&requester, IBV_QPS_RTS);
	/* Stopping a QP never fails. */
	move_to(&responder, IBV_QPS_ERR);
	clear_rules();
}
