// SPDX-License-Identifier: GPL-2.0
/* Keys that do not grant what they are used for. */
#include "twins.h"

static void run(struct work *work, bool wrong, enum ibv_wc_status failure)
{
	submit(work);
	expect_sent(1, wrong ? failure : IBV_WC_SUCCESS);
}

TWINS(bad_lkey)
{
	struct work work;
	struct ibv_pd *pd;
	struct ibv_mr *mr;

	connect_pair();
	CHECK(pd = wrong ? ibv_alloc_pd(requester.context) : requester.pd);
	CHECK(mr = ibv_reg_mr(pd, requester.buffer, 64, 0));
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.sge.lkey = mr->lkey;
	run(&work, wrong, IBV_WC_LOC_PROT_ERR);
}

TWINS(local_bounds)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.sge.addr += settings.buffer_size - 64 + wrong;
	run(&work, wrong, IBV_WC_LOC_PROT_ERR);
}

TWINS(local_access)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_READ, 64);
	work.sge.lkey = register_start(&requester, 64, wrong ? 0 : IBV_ACCESS_LOCAL_WRITE)->lkey;
	run(&work, wrong, IBV_WC_LOC_PROT_ERR);
}

TWINS(bad_rkey)
{
	struct work work;
	struct ibv_mr *mr;

	connect_pair();
	mr = register_start(&responder, 64, FULL_ACCESS);
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.wr.wr.rdma.rkey = mr->rkey;
	if (wrong)
		CHECK_EQ(ibv_dereg_mr(mr), 0);
	run(&work, wrong, IBV_WC_REM_ACCESS_ERR);
}

TWINS(remote_bounds)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_READ, 64);
	work.wr.wr.rdma.remote_addr += settings.buffer_size - 64 + wrong;
	run(&work, wrong, IBV_WC_REM_ACCESS_ERR);
}

TWINS(remote_access)
{
	int access = IBV_ACCESS_LOCAL_WRITE | (wrong ? 0 : IBV_ACCESS_REMOTE_WRITE);
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.wr.wr.rdma.rkey = register_start(&responder, 64, access)->rkey;
	run(&work, wrong, IBV_WC_REM_ACCESS_ERR);
}

TWINS(remote_access__qp)
{
	struct work work;

	settings.access = wrong ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_READ, 64);
	run(&work, wrong, IBV_WC_REM_INV_REQ_ERR);
}

TWINS(misaligned_atomic)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	work.wr.wr.atomic.remote_addr += wrong ? 4 : 8;
	run(&work, wrong, IBV_WC_REM_INV_REQ_ERR);
}
