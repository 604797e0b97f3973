// SPDX-License-Identifier: GPL-2.0
/* A peer that knows some keys, QP numbers or SRQ numbers learns nothing about the others. */
#include <fcntl.h>

#include "../fixture/fixture.h"

#define COUNT 200

/* Each bit of a random number is set about half of the time, and changes as often. */
static void expect_random(const char *what, const uint32_t *numbers, int bits)
{
	for (int bit = 0; bit < bits; bit++) {
		int changes = 0;

		for (int i = 1; i < COUNT; i++)
			changes += (numbers[i] ^ numbers[i - 1]) >> bit & 1;
		CONTEXT("bit %d of the %s changes %d times", bit, what, changes);
		/* That is seven standard deviations each way. */
		CHECK(changes > COUNT / 4 && changes < COUNT * 3 / 4);
	}
}

TEST(keys_and_numbers_are_unpredictable)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	uint32_t keys[COUNT], windows[COUNT], qps[COUNT], srqs[COUNT];
	struct ibv_xrcd *xrcd;

	open_pair();
	CHECK(xrcd = ibv_open_xrcd(responder.context, &domain));
	for (int i = 0; i < COUNT; i++) {
		struct ibv_cq *cq = responder.receives.cq;
		struct ibv_qp_init_attr qp_attr = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };
		struct ibv_srq_init_attr_ex srq_attr = {
			.attr = { .max_wr = 1, .max_sge = 1 },
			.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
				     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
			.srq_type = IBV_SRQT_XRC, .pd = responder.pd, .xrcd = xrcd, .cq = cq,
		};
		struct ibv_srq *srq;
		struct ibv_mr *mr;
		struct ibv_mw *mw;
		struct ibv_qp *qp;

		CHECK(mr = ibv_reg_mr(responder.pd, responder.buffer, 8, FULL_ACCESS));
		CHECK(mw = ibv_alloc_mw(responder.pd, IBV_MW_TYPE_2));
		CHECK(qp = ibv_create_qp(responder.pd, &qp_attr));
		CHECK(srq = ibv_create_srq_ex(responder.context, &srq_attr));
		CHECK_EQ(ibv_get_srq_num(srq, &srqs[i]), 0);
		keys[i] = mr->rkey;
		windows[i] = mw->rkey;
		qps[i] = qp->qp_num;
	}
	expect_random("regions' keys", keys, 32);
	expect_random("windows' keys", windows, 32);
	expect_random("QP numbers", qps, 24);
	expect_random("SRQ numbers", srqs, 24);
}
