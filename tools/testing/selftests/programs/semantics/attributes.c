// SPDX-License-Identifier: GPL-2.0
/* Attributes: bad ones are refused and change nothing, and queries tell the truth. */
#include "../fixture/fixture.h"

static struct ibv_qp_attr attr;
static int mask;

static void expect_refusal(void)
{
	struct ibv_qp_attr before = query(&requester), after;

	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), EINVAL);
	after = query(&requester);
#define UNCHANGED(field) CHECK_EQ(after.field, before.field)
	UNCHANGED(qp_state);
	UNCHANGED(path_mtu);
	UNCHANGED(qkey);
	UNCHANGED(rq_psn);
	UNCHANGED(sq_psn);
	UNCHANGED(dest_qp_num);
	UNCHANGED(qp_access_flags);
	UNCHANGED(pkey_index);
	UNCHANGED(port_num);
	UNCHANGED(max_rd_atomic);
	UNCHANGED(max_dest_rd_atomic);
	UNCHANGED(min_rnr_timer);
	UNCHANGED(timeout);
	UNCHANGED(retry_cnt);
	UNCHANGED(rnr_retry);
	UNCHANGED(ah_attr.grh.dgid.global.interface_id);
	UNCHANGED(ah_attr.grh.hop_limit);
}

/* A request that is good but for one thing. Its good parts must not be applied either. */
#define REFUSED(from, to, spoil)                                                           \
	do {                                                                               \
		CONTEXT("%s to %s with %s", #from, #to, #spoil);                           \
		mask = endpoint_transition(&requester, IBV_QPS_##from, IBV_QPS_##to, &attr); \
		spoil;                                                                     \
		expect_refusal();                                                          \
	} while (0)

static struct ibv_device_attr device_limits(void)
{
	struct ibv_device_attr limits;

	CHECK_EQ(ibv_query_device(requester.context, &limits), 0);
	return limits;
}

TEST(bad_attributes_for_init)
{
	open_pair();
	REFUSED(RESET, INIT, attr.port_num = 0);
	REFUSED(RESET, INIT, attr.port_num = 2);
	REFUSED(RESET, INIT, mask &= ~IBV_QP_PORT);
	REFUSED(RESET, INIT, mask |= IBV_QP_QKEY);
	REFUSED(RESET, INIT, attr.pkey_index = device_limits().max_pkeys);
}

TEST(bad_attributes_for_rtr)
{
	open_pair();
	endpoint_advance(&requester, IBV_QPS_INIT);
	REFUSED(INIT, RTR, mask &= ~IBV_QP_DEST_QPN);
	REFUSED(INIT, RTR, attr.ah_attr.is_global = 0);
	REFUSED(INIT, RTR, attr.ah_attr.port_num = 2);
	REFUSED(INIT, RTR, attr.path_mtu = IBV_MTU_4096 + 1);
	REFUSED(INIT, RTR, attr.path_mtu = 0);
	REFUSED(INIT, RTR, attr.max_dest_rd_atomic = device_limits().max_qp_rd_atom + 1);
	REFUSED(INIT, RTR, attr.min_rnr_timer = 32);
}

TEST(bad_attributes_for_rts)
{
	open_pair();
	endpoint_advance(&requester, IBV_QPS_RTR);
	REFUSED(RTR, RTS, mask &= ~IBV_QP_SQ_PSN);
	REFUSED(RTR, RTS, mask |= IBV_QP_PATH_MTU);
	REFUSED(RTR, RTS, attr.timeout = 32);
	REFUSED(RTR, RTS, attr.max_rd_atomic = device_limits().max_qp_init_rd_atom + 1);
	REFUSED(RTR, RTS, attr.retry_cnt = 8);
	REFUSED(RTR, RTS, attr.rnr_retry = 8);
}

TEST(bad_attributes_leave_traffic_alone)
{
	connect_pair();
	expect_working_pair();
	REFUSED(RTS, RTS, mask |= IBV_QP_SQ_PSN);
	REFUSED(RTS, ERR, mask |= IBV_QP_TIMEOUT);
	REFUSED(RTS, RTS, (mask |= IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER,
			   attr.qp_access_flags = 0, attr.min_rnr_timer = 32));
	expect_working_pair();
}

#define NOT_CREATED(call)                                                                  \
	do {                                                                               \
		CONTEXT("%s", #call);                                                      \
		errno = 0;                                                                 \
		CHECK(!(call));                                                            \
		CHECK_EQ(errno, EINVAL);                                                   \
	} while (0)

#define CREATE_QP(...)                                                                     \
	ibv_create_qp(requester.pd, &(struct ibv_qp_init_attr){                            \
		.send_cq = requester.sends.cq, .recv_cq = requester.receives.cq,           \
		.qp_type = IBV_QPT_RC, .cap = { __VA_ARGS__ } })

TEST(creation_obeys_device_limits)
{
	struct ibv_device_attr max;

	open_pair();
	max = device_limits();
	CHECK(CREATE_QP(max.max_qp_wr, 1, 1, 1, 0));
	CHECK(CREATE_QP(1, max.max_qp_wr, 1, 1, 0));
	CHECK(CREATE_QP(1, 1, max.max_sge, max.max_sge, 0));
	CHECK(ibv_create_cq(requester.context, max.max_cqe, NULL, NULL, 0));
	NOT_CREATED(CREATE_QP(max.max_qp_wr + 1, 1, 1, 1, 0));
	NOT_CREATED(CREATE_QP(1, max.max_qp_wr + 1, 1, 1, 0));
	NOT_CREATED(CREATE_QP(1, 1, max.max_sge + 1, 1, 0));
	NOT_CREATED(CREATE_QP(1, 1, 1, max.max_sge + 1, 0));
	NOT_CREATED(ibv_create_cq(requester.context, 0, NULL, NULL, 0));
	NOT_CREATED(ibv_create_cq(requester.context, max.max_cqe + 1, NULL, NULL, 0));
	NOT_CREATED(ibv_reg_mr(requester.pd, requester.buffer, 64, IBV_ACCESS_REMOTE_WRITE));
	NOT_CREATED(ibv_create_ah(requester.pd, &(struct ibv_ah_attr){ .port_num = 1 }));
	NOT_CREATED(CREATE_QP(1, 1, 1, 1, 1 << 30));
}

TEST(query_qp_tells_the_truth)
{
	struct ibv_qp_init_attr init;

	settings.signal_all = true;
	settings.mtu = IBV_MTU_512;
	settings.access = IBV_ACCESS_REMOTE_READ;
	settings.retry_cnt = 5;
	settings.rnr_retry = 6;
	connect_pair();
	attr = query(&requester);
	CHECK_EQ(attr.qp_state, IBV_QPS_RTS);
	CHECK_EQ(attr.cur_qp_state, IBV_QPS_RTS);
	CHECK_EQ(attr.path_mtu, settings.mtu);
	CHECK_EQ(attr.qp_access_flags, settings.access);
	CHECK_EQ(attr.sq_psn, requester.self.psn);
	CHECK_EQ(attr.rq_psn, responder.self.psn);
	CHECK_EQ(attr.dest_qp_num, responder.self.qpn);
	CHECK_EQ(attr.port_num, 1);
	CHECK_EQ(attr.pkey_index, 0);
	CHECK_EQ(attr.sq_draining, 0);
	CHECK_EQ(attr.max_rd_atomic, settings.rd_atomic);
	CHECK_EQ(attr.max_dest_rd_atomic, settings.rd_atomic);
	CHECK_EQ(attr.min_rnr_timer, settings.min_rnr_timer);
	CHECK_EQ(attr.timeout, settings.timeout);
	CHECK_EQ(attr.retry_cnt, settings.retry_cnt);
	CHECK_EQ(attr.rnr_retry, settings.rnr_retry);
	CHECK_EQ(attr.ah_attr.is_global, 1);
	CHECK_EQ(attr.ah_attr.port_num, 1);
	CHECK_EQ(attr.ah_attr.grh.sgid_index, requester.site.gid_index);
	CHECK_EQ(attr.ah_attr.grh.hop_limit, HOP_LIMIT);
	CHECK_EQ(attr.ah_attr.grh.traffic_class, TRAFFIC_CLASS);
	CHECK(!memcmp(&attr.ah_attr.grh.dgid, &responder.self.gid, sizeof(union ibv_gid)));

	CHECK_EQ(ibv_query_qp(requester.qp, &attr, IBV_QP_CAP, &init), 0);
	CHECK_EQ(init.sq_sig_all, 1);
	CHECK(!memcmp(&init.cap, &requester.cap, sizeof(init.cap)));
	CHECK(!memcmp(&attr.cap, &requester.cap, sizeof(attr.cap)));
	CHECK(init.cap.max_inline_data >= MAX_INLINE && init.cap.max_send_wr >= settings.depth);
}

TEST(reported_capacities_are_usable)
{
	struct work work;
	uint32_t size;

	connect_pair();
	size = requester.cap.max_inline_data;
	for (uint32_t id = 0; id < requester.cap.max_send_wr; id++) {
		prepare(&work, id, IBV_WR_SEND, size);
		work.wr.send_flags |= IBV_SEND_INLINE;
		work.sge.lkey = 0; /* Inline data needs none. */
		submit(&work);
	}
	for (uint32_t id = 0; id < responder.cap.max_recv_wr; id++)
		post_receive(&responder, id, size);
	for (uint32_t id = 0; id < requester.cap.max_send_wr; id++) {
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
		CHECK_EQ(expect_completion(&responder.receives, id, IBV_WC_SUCCESS).byte_len, size);
		post_receive(&responder, id + responder.cap.max_recv_wr, size);
	}
	CHECK(!memcmp(responder.buffer, requester.buffer, size));
}
