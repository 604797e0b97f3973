// SPDX-License-Identifier: GPL-2.0
/* Each asynchronous event, and a port that goes down. */
#include "rules.h"

struct kind {
	const char *name;
	enum ibv_event_type type;
	bool fails_qp;
};

static const struct kind of_a_qp[] = {
	{ "qp-fatal", IBV_EVENT_QP_FATAL, true },
	{ "qp-req-err", IBV_EVENT_QP_REQ_ERR, true },
	{ "qp-access-err", IBV_EVENT_QP_ACCESS_ERR, true },
	{ "comm-est", IBV_EVENT_COMM_EST, false },
	{ "sq-drained", IBV_EVENT_SQ_DRAINED, false },
	{ "path-mig", IBV_EVENT_PATH_MIG, false },
	{ "path-mig-err", IBV_EVENT_PATH_MIG_ERR, false },
};

static void expect_consequences(const struct kind *kind)
{
	CHECK(expect_event(&requester, kind->type).element.qp == requester.qp);
	if (kind->fails_qp) {
		expect_state(&requester, IBV_QPS_ERR);
		expect_completion(&requester.receives, 108, IBV_WC_WR_FLUSH_ERR);
	} else {
		expect_working_pair();
	}
	expect_no_event(&requester);
	reconnect_pair();
}

TEST(event_of_a_qp_at_a_request)
{
	for (size_t i = 0; i < ARRAY_SIZE(of_a_qp); i++)
		rule("event=%s wr_id=%zu", of_a_qp[i].name, i);
	run_under_rules();
	connect_as(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(of_a_qp); i++) {
		CONTEXT("%s", of_a_qp[i].name);
		post_receive(&requester, 108, 64);
		request(i, IBV_WR_RDMA_WRITE, 64);
		expect_completion(&requester.sends, i,
				  of_a_qp[i].fails_qp ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS);
		expect_consequences(&of_a_qp[i]);
	}
}

static void raise_at(const struct endpoint *end, const char *name)
{
	CONTEXT("%s", name);
	add_rule("event=%s dev=%s qp=%u", name, end->site.device, end->qp->qp_num);
}

TEST(event_of_an_idle_qp)
{
	connect_as(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(of_a_qp); i++) {
		post_receive(&requester, 108, 64);
		raise_at(&requester, of_a_qp[i].name);
		expect_consequences(&of_a_qp[i]);
	}
	clear_rules();
}

TEST(event_of_a_cq)
{
	connect_as(IBV_QPT_RC);
	raise_at(&requester, "cq-err");
	CHECK(expect_event(&requester, IBV_EVENT_CQ_ERR).element.cq == requester.sends.cq);
	CHECK(expect_event(&requester, IBV_EVENT_QP_FATAL).element.qp == requester.qp);
	expect_state(&requester, IBV_QPS_ERR);
	clear_rules();
}

TEST(event_of_an_srq)
{
	struct ibv_srq *srq;

	open_pair();
	srq = share_receives();
	connect_ends();
	raise_at(&responder, "srq-limit-reached");
	CHECK(expect_event(&responder, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
	CHECK_EQ(query(&responder).qp_state, IBV_QPS_RTS);
	raise_at(&responder, "qp-last-wqe-reached");
	CHECK(expect_event(&responder, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == responder.qp);
	expect_state(&responder, IBV_QPS_ERR);
	reconnect_pair();
	raise_at(&responder, "srq-err");
	CHECK(expect_event(&responder, IBV_EVENT_SRQ_ERR).element.srq == srq);
	expect_state(&responder, IBV_QPS_ERR);
	clear_rules();
}

TEST(event_of_a_work_queue)
{
	struct ibv_wq_init_attr init = { .wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1 };
	struct ibv_wq_attr ready = { .attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY };
	struct ibv_recv_wr *bad, receive = { .wr_id = 108 };
	struct ibv_wq *wq;

	open_pair();
	init.pd = requester.pd;
	init.cq = requester.receives.cq;
	CHECK(wq = ibv_create_wq(requester.context, &init));
	CHECK_EQ(ibv_modify_wq(wq, &ready), 0);
	CHECK_EQ(ibv_post_wq_recv(wq, &receive, &bad), 0);
	add_rule("event=wq-fatal dev=%s qp=%u", requester.site.device, wq->wq_num);
	CHECK(expect_event(&requester, IBV_EVENT_WQ_FATAL).element.wq == wq);
	expect_completion(&requester.receives, 108, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(ibv_destroy_wq(wq), 0);
	clear_rules();
}

/* This may move addresses to other indices, so the suite runs it last. */
TEST(event_of_the_gid_table)
{
	open_pair();
	add_rule("event=gid-change dev=%s", requester.site.device);
	CHECK_EQ(expect_event(&requester, IBV_EVENT_GID_CHANGE).element.port_num, 1);
	clear_rules();
}

TEST(event_of_a_port)
{
	static const struct kind kinds[] = {
		{ "port-err", IBV_EVENT_PORT_ERR, false },
		{ "port-active", IBV_EVENT_PORT_ACTIVE, false },
		{ "lid-change", IBV_EVENT_LID_CHANGE, false },
		{ "pkey-change", IBV_EVENT_PKEY_CHANGE, false },
		{ "sm-change", IBV_EVENT_SM_CHANGE, false },
		{ "client-reregister", IBV_EVENT_CLIENT_REREGISTER, false },
	};

	connect_as(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		CONTEXT("%s", kinds[i].name);
		expect_no_event(&requester);
		add_rule("event=%s dev=%s", kinds[i].name, requester.site.device);
		CHECK_EQ(expect_event(&requester, kinds[i].type).element.port_num, 1);
		expect_working_pair();
	}
	expect_no_event(&responder);
	clear_rules();
}

static enum ibv_port_state port_state(struct endpoint *end)
{
	struct ibv_port_attr port;

	CHECK_EQ(ibv_query_port(end->context, 1, &port), 0);
	return port.state;
}

/* The responder's device neither takes nor sends a packet. */
static void expect_silence(void)
{
	struct ibv_qp_attr attr;

	move_to(&requester, IBV_QPS_RESET);
	endpoint_advance(&requester, IBV_QPS_RTR);
	requester.settings.timeout = 8;
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr,
			       endpoint_transition(&requester, IBV_QPS_RTR, IBV_QPS_RTS, &attr)), 0);
	requester.settings.timeout = settings.timeout;
	request(1, IBV_WR_RDMA_WRITE, 64);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK(is_zero(target.buffer, 64));
}

TEST(port_down_until_cleared)
{
	uint64_t downed;

	connect_as(IBV_QPT_RC);
	downed = counter(&responder, "link_downed");
	add_rule("port-down dev=%s", responder.site.device);
	expect_event(&responder, IBV_EVENT_PORT_ERR);
	CHECK_EQ(port_state(&responder), IBV_PORT_DOWN);
	CHECK_EQ(counter(&responder, "link_downed"), downed + 1);
	expect_silence();
	CHECK_EQ(query(&responder).qp_state, IBV_QPS_RTS);
	clear_rules();
	expect_event(&responder, IBV_EVENT_PORT_ACTIVE);
	CHECK_EQ(port_state(&responder), IBV_PORT_ACTIVE);
	reconnect_pair();
	expect_working_pair();
}

TEST(port_down_at_a_request_that_outlasts_it)
{
	settings.timeout = 17;
	connect_as(IBV_QPT_RC);
	add_rule("port-down dev=%s opcode=write nth=2", requester.site.device);
	request(1, IBV_WR_RDMA_WRITE, 8);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK_EQ(port_state(&requester), IBV_PORT_ACTIVE);
	request(2, IBV_WR_RDMA_WRITE, 64);
	expect_event(&requester, IBV_EVENT_PORT_ERR);
	CHECK(is_zero(target.buffer + 8, 56));
	clear_rules();
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK(!memcmp(target.buffer, requester.buffer, 64));
}

TEST(device_fatal_until_cleared)
{
	connect_as(IBV_QPT_RC);
	post_receive(&requester, 108, 64);
	add_rule("event=device-fatal dev=%s", requester.site.device);
	expect_event(&requester, IBV_EVENT_DEVICE_FATAL);
	CHECK(!ibv_alloc_pd(requester.context));
	CHECK_EQ(errno, EIO);
	request(1, IBV_WR_RDMA_WRITE, 64);
	expect_completion(&requester.sends, 1, IBV_WC_WR_FLUSH_ERR);
	expect_completion(&requester.receives, 108, IBV_WC_WR_FLUSH_ERR);
	CHECK(is_zero(target.buffer, 64));
	/* A program must be able to let go of a dead device. */
	close_pair();
	clear_rules();
	connect_as(IBV_QPT_RC);
	expect_working_pair();
}
