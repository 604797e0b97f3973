// SPDX-License-Identifier: GPL-2.0
/* Buffers that are changed, taken away or used twice, and requests that lack a fence. */
#include <sys/mman.h>

#include "twins.h"

#define PAGE 4096

/* There are several rounds, because a busy host can hold the process up for a whole delay. */
TWINS(buffer_changed)
{
	connect_pair();
	for (int round = 0; round < 8; round++) {
		post(round, IBV_WR_RDMA_WRITE, PAGE);
		if (wrong)
			requester.buffer[PAGE - 1]++;
		expect_sent(round, IBV_WC_SUCCESS);
		requester.buffer[0]++;
	}
}

/* The SEND cannot complete before the receive is posted. */
TWINS(deregistered_in_use)
{
	struct ibv_mr *mr;
	struct work work;

	connect_pair();
	mr = register_start(&requester, PAGE, 0);
	prepare(&work, 1, IBV_WR_SEND, 64);
	work.sge.lkey = mr->lkey;
	submit(&work);
	if (wrong) {
		CHECK_EQ(ibv_dereg_mr(mr), 0);
		expect_sent(1, IBV_WC_LOC_PROT_ERR);
		return;
	}
	post_receive(&responder, 2, 64);
	expect_sent(1, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

TWINS(deregistered_in_use__receive)
{
	struct ibv_sge sge;
	struct ibv_mr *mr;

	connect_pair();
	mr = register_start(&responder, PAGE, IBV_ACCESS_LOCAL_WRITE);
	sge = (struct ibv_sge){ responder.self.buffer, 64, mr->lkey };
	CHECK_EQ(try_receive(1, &sge, 1), 0);
	CHECK_EQ(try_receive(2, &sge, 1), 0);
	if (wrong)
		CHECK_EQ(ibv_dereg_mr(mr), 0);
	post(3, IBV_WR_SEND, 64);
	expect_received(1, wrong ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
	/* No message takes the second receive, so that does no harm. */
	if (!wrong)
		CHECK_EQ(ibv_dereg_mr(mr), 0);
}

TWINS(unmapped_in_use)
{
	connect_pair();
	post(1, IBV_WR_SEND, 64);
	CHECK_EQ(munmap(requester.buffer + (wrong ? 0 : getpagesize()), getpagesize()), 0);
	post_receive(&responder, 2, 64);
	expect_sent(1, IBV_WC_SUCCESS);
}

/* What free() and malloc() do to a cache of registrations. */
TWINS(stale_registration)
{
	connect_pair();
	CHECK_EQ(munmap(requester.buffer, PAGE), 0);
	CHECK(mmap(requester.buffer, PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == requester.buffer);
	memset(requester.buffer, 'n', 64);
	if (!wrong)
		requester.mr = register_start(&requester, PAGE, 0);
	post(1, IBV_WR_RDMA_WRITE, 64);
	expect_sent(1, IBV_WC_SUCCESS);
	CHECK_EQ(!!memcmp(requester.buffer, responder.buffer, 64), wrong);
}

TWINS(overlapping_receives)
{
	connect_pair();
	for (int id = 0; id < 2; id++)
		post_receive(&responder, id, 64);
	for (int id = 0; id < 2; id++) {
		post(id, IBV_WR_SEND, 64);
		expect_sent(id, IBV_WC_SUCCESS);
		if (!wrong)
			expect_received(id, IBV_WC_SUCCESS);
	}
}

/* A READ of 64 bytes, and in the same list a request whose buffers are at these offsets. */
static void follow_read(enum ibv_wr_opcode opcode, int local, int remote, bool fenced)
{
	struct work first, second;

	connect_pair();
	prepare(&first, 1, IBV_WR_RDMA_READ, 64);
	prepare(&second, 2, opcode, 64);
	second.sge.addr += local;
	second.wr.wr.rdma.remote_addr += remote;
	second.wr.send_flags |= fenced ? IBV_SEND_FENCE : 0;
	first.wr.next = &second.wr;
	submit(&first);
	expect_sent(1, IBV_WC_SUCCESS);
	expect_sent(2, IBV_WC_SUCCESS);
}

TWINS(overlapping_reads)
{
	follow_read(IBV_WR_RDMA_READ, wrong ? 63 : 64, PAGE, false);
}

TWINS(unfenced_source)
{
	follow_read(IBV_WR_RDMA_WRITE, 0, PAGE, !wrong);
	CHECK(wrong || is_zero(responder.buffer + PAGE, 64));
}

TWINS(unfenced_overwrite)
{
	follow_read(IBV_WR_RDMA_WRITE, PAGE, 0, !wrong);
	CHECK(wrong || is_zero(requester.buffer, 64));
}
