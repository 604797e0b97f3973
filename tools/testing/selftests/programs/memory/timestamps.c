// SPDX-License-Identifier: GPL-2.0
/* Completion timestamps. */
#include "../fixture/fixture.h"

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK_EQ(ibv_query_rt_values_ex(requester.context, &values), 0);
	return values.raw_clock.tv_nsec;
}

static uint64_t wall_clock(void)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

TEST(timestamps_tell_when_work_completed)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 4,
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	};
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_RC, .cap = { 1, 4, 1, 1, 0 } };
	struct ibv_device_attr_ex device;
	uint64_t ticks[4], wall[4];
	struct ibv_cq_ex *cq;

	open_pair();
	CHECK_EQ(ibv_query_device_ex(responder.context, NULL, &device), 0);
	CHECK(device.hca_core_clock == 1000000 && device.completion_timestamp_mask == ~0ull);
	CHECK(cq = ibv_create_cq_ex(responder.context, &attr));
	qp.send_cq = qp.recv_cq = ibv_cq_ex_to_cq(cq);
	CHECK(responder.qp = ibv_create_qp(responder.pd, &qp));
	responder.self.qpn = responder.qp->qp_num;
	connect_ends();

	/* A receive completes before the acknowledgement that completes its SEND. */
	for (int id = 0; ticks[id] = device_clock(), wall[id] = wall_clock(), id < 3; id++) {
		post_receive(&responder, id, 100);
		post(id, IBV_WR_SEND, 100);
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
	}
	CHECK_EQ(ibv_resize_cq(qp.recv_cq, 100), 0);
	for (int id = 0; id < 3; id++) {
		uint64_t time;

		CHECK_EQ(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), 0);
		time = ibv_wc_read_completion_ts(cq);
		CHECK(ticks[id] < time && time < ticks[id + 1]);
		time = ibv_wc_read_completion_wallclock_ns(cq);
		CHECK(wall[id] < time && time < wall[id + 1]);
		ibv_end_poll(cq);
	}
}
