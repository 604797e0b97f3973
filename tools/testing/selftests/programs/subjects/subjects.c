// SPDX-License-Identifier: GPL-2.0
/* The commands that rxectl.sh gives to rxectl. */
#include <fcntl.h>

#include "../fixture/fixture.h"

/* A WRITE of three packets from PSN 5000 on, and then a READ of one. */
TEST(exchange)
{
	settings.psn = 5000;
	settings.buffer_size = 4096;
	connect_pair();
	post(1, IBV_WR_RDMA_WRITE, 3000);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	post(2, IBV_WR_RDMA_READ, 100);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
}

/* 10 MiB of WRITEs. */
TEST(flood)
{
	settings.mtu = IBV_MTU_4096;
	connect_pair();
	for (int i = 0; i < 10; i++) {
		post(i, IBV_WR_RDMA_WRITE, 1 << 20);
		expect_completion(&requester.sends, i, IBV_WC_SUCCESS);
	}
}

/* Asks for a PD until it gets one, or has asked very often. */
TEST(persistent)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);

	CHECK(context);
	for (int i = 0; i < 15000 && !ibv_alloc_pd(context); i++)
		;
}

/* For ever, with two SENDs for which the peer has no receive. */
TEST(stuck)
{
	connect_pair();
	post(1, IBV_WR_SEND, 8);
	post(2, IBV_WR_SEND, 8);
	post_receive(&requester, 3, 8);
	pause();
}

/* Checks all but three things, and does one thing only the first time. */
TEST(careless)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_wc wc;

	settings.buffer_size = 4096;
	connect_pair();
	if (open("/tmp/careless", O_CREAT | O_EXCL, 0600) >= 0)
		CHECK_EQ(ibv_resize_cq(responder.sends.cq, 256), 0);

	/* Crashes without an SRQ. */
	ibv_destroy_srq(ibv_create_srq(requester.pd, &init));

	/* Hangs if the WRITE fails. */
	post(1, IBV_WR_RDMA_WRITE, 8);
	while (!queue_poll(&requester.sends, &wc) || wc.status != IBV_WC_SUCCESS)
		usleep(1000);

	post_receive(&responder, 2, 8);
	post(3, IBV_WR_SEND, 8);
	expect_completion(&requester.sends, 3, IBV_WC_SUCCESS);
	expect_completion(&responder.receives, 2, IBV_WC_SUCCESS);

	/* Takes a failed READ for a good one. */
	post(4, IBV_WR_RDMA_READ, 8);
	WAIT_UNTIL(queue_poll(&requester.sends, &wc));
}
