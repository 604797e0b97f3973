// SPDX-License-Identifier: GPL-2.0
/* A feature is advertised and works, or is neither. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>

#include "profile.h"

#define ADVERTISED(row, sign)                                                              \
	do {                                                                               \
		CONTEXT("%s", row);                                                        \
		CHECK_EQ(!!(sign), has(row));                                              \
	} while (0)

TEST(features_are_reported)
{
	struct ibv_device_attr_ex device = open_small_pair();
	struct ibv_device_attr *plain = &device.orig_attr;
	uint64_t flags = device.device_cap_flags_ex;

	ADVERTISED("SRQ", plain->max_srq);
	ADVERTISED("SRQ", flags & IBV_DEVICE_SRQ_RESIZE);
	ADVERTISED("XRC", flags & IBV_DEVICE_XRC);
	ADVERTISED("Atomics", plain->atomic_cap != IBV_ATOMIC_NONE);
	ADVERTISED("On-demand paging", device.odp_caps.general_caps);
	ADVERTISED("On-demand paging", device.odp_caps.per_transport_caps.rc_odp_caps);
	ADVERTISED("Memory windows", plain->max_mw);
	ADVERTISED("Memory windows", flags & (IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B));
	ADVERTISED("Device memory", device.max_dm_size);
	ADVERTISED("Tag matching", device.tm_caps.max_num_tags);
	ADVERTISED("Raw packet QPs", flags & IBV_DEVICE_MANAGED_FLOW_STEERING);
	ADVERTISED("Raw packet QPs", device.max_wq_type_rq);
	ADVERTISED("FLUSH", flags & IB_UVERBS_DEVICE_FLUSH_GLOBAL);
	ADVERTISED("Atomic write", flags & IB_UVERBS_DEVICE_ATOMIC_WRITE);
	ADVERTISED("Multicast", plain->max_mcast_grp);
	ADVERTISED("Multicast", plain->max_mcast_qp_attach);
	ADVERTISED("Timestamps", device.completion_timestamp_mask);
}

#define CREATED_IF(row, call)                                                              \
	do {                                                                               \
		CONTEXT("%s", row);                                                        \
		if (has(row))                                                              \
			CHECK(call);                                                       \
		else                                                                       \
			REFUSED(call, EOPNOTSUPP);                                         \
	} while (0)

static struct ibv_qp *create_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attr = small_qp(type);

	return ibv_create_qp_ex(requester.context, &attr);
}

static struct ibv_mr *register_with(int access)
{
	return ibv_reg_mr(requester.pd, requester.buffer, 64, IBV_ACCESS_LOCAL_WRITE | access);
}

/* Those that the stock provider has too. */
TEST(basic_objects_of_features)
{
	union ibv_gid group;

	open_small_pair();
	CREATED_IF("UC", create_qp(IBV_QPT_UC));
	CREATED_IF("On-demand paging", register_with(IBV_ACCESS_ON_DEMAND));
	CREATED_IF("FLUSH", register_with(IBV_ACCESS_FLUSH_GLOBAL));
	CREATED_IF("Memory windows", ibv_alloc_mw(requester.pd, IBV_MW_TYPE_1));
	CREATED_IF("Memory windows", ibv_alloc_mw(requester.pd, IBV_MW_TYPE_2));
	CHECK(inet_pton(AF_INET6, "::ffff:239.1.2.4", &group));
	CHECK_EQ(ibv_attach_mcast(create_qp(IBV_QPT_UD), &group, 0), has("Multicast") ? 0 : EOPNOTSUPP);
}

TEST(extended_objects_of_features)
{
	struct ibv_cq_init_attr_ex timed = { .cqe = 4, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_xrcd_init_attr xrcd = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_srq_init_attr_ex tags = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.tm_cap = { .max_num_tags = 4, .max_ops = 4 },
	};
	struct ibv_wq_init_attr wq = { .max_wr = 4, .max_sge = 1 };
	struct ibv_alloc_dm_attr dm = { .length = 64 };

	open_small_pair();
	tags.pd = wq.pd = requester.pd;
	tags.cq = wq.cq = requester.receives.cq;
	CREATED_IF("XRC", ibv_open_xrcd(requester.context, &xrcd));
	CREATED_IF("XRC", create_qp(IBV_QPT_XRC_SEND));
	CREATED_IF("Device memory", ibv_alloc_dm(requester.context, &dm));
	CREATED_IF("Tag matching", ibv_create_srq_ex(requester.context, &tags));
	CREATED_IF("Raw packet QPs", create_qp(IBV_QPT_RAW_PACKET));
	CREATED_IF("Raw packet QPs", ibv_create_wq(requester.context, &wq));
	CREATED_IF("Timestamps", ibv_create_cq_ex(requester.context, &timed));
}

/* Posts one request of a feature on a new connection. */
static void request(const char *row, uint64_t operation)
{
	struct ibv_qp_init_attr_ex attr = small_qp(IBV_QPT_RC);
	uint64_t target = responder.self.buffer, word = 1;
	uint32_t rkey = responder.self.rkey;
	struct ibv_qp_ex *qp;

	CONTEXT("%s, operation %#lx", row, operation);
	attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	attr.send_ops_flags = operation;
	replace_qp(&requester, &attr);
	reconnect_pair();
	qp = ibv_qp_to_qp_ex(requester.qp);
	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (operation == IBV_QP_EX_WITH_FLUSH) {
		ibv_wr_flush(qp, rkey, target, 8, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	} else if (operation == IBV_QP_EX_WITH_ATOMIC_WRITE) {
		ibv_wr_atomic_write(qp, rkey, target, &word);
	} else {
		if (operation == IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)
			ibv_wr_atomic_fetch_add(qp, rkey, target, 1);
		else
			ibv_wr_atomic_cmp_swp(qp, rkey, target, 0, 1);
		ibv_wr_set_sge(qp, requester.mr->lkey, requester.self.buffer, 8);
	}
	CHECK_EQ(ibv_wr_complete(qp), has(row) ? 0 : EINVAL);
	if (has(row))
		expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	/* The QP goes on, and has not sent what it refused. */
	post(2, IBV_WR_RDMA_READ, 0);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK(has(row) || is_zero(responder.buffer, 8));
	memset(responder.buffer, 0, 8);
}

TEST(requests_of_features)
{
	settings.access |= has("FLUSH") ? IBV_ACCESS_FLUSH_GLOBAL : 0;
	open_small_pair();
	CHECK(responder.mr = ibv_reg_mr(responder.pd, responder.buffer, 8,
					IBV_ACCESS_LOCAL_WRITE | settings.access));
	responder.self.rkey = responder.mr->rkey;
	request("Atomics", IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
	request("Atomics", IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP);
	request("FLUSH", IBV_QP_EX_WITH_FLUSH);
	request("Atomic write", IBV_QP_EX_WITH_ATOMIC_WRITE);
}
