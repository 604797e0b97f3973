// SPDX-License-Identifier: GPL-2.0
/* Each limit is reported, can be reached, and cannot be passed. */
#include <sys/mman.h>

#include "profile.h"

static uint64_t least(uint64_t first, uint64_t second)
{
	return first < second ? first : second;
}

#define CHECK_REPORTED(attr, field) CHECK_EQ((attr).field, limit(#field))

TEST(limits_are_reported)
{
	struct ibv_device_attr device = open_small_pair().orig_attr;
	struct ibv_port_attr port;

	CHECK_REPORTED(device, max_pd);
	CHECK_REPORTED(device, max_mr);
	CHECK_REPORTED(device, max_cq);
	CHECK_REPORTED(device, max_qp);
	CHECK_REPORTED(device, max_ah);
	CHECK_REPORTED(device, max_mr_size);
	CHECK_REPORTED(device, max_cqe);
	CHECK_REPORTED(device, max_qp_wr);
	CHECK_REPORTED(device, max_sge_rd);
	CHECK_REPORTED(device, max_srq_wr);
	CHECK_REPORTED(device, max_srq_sge);
	CHECK_REPORTED(device, max_qp_rd_atom);
	CHECK_REPORTED(device, max_qp_init_rd_atom);
	CHECK_EQ(device.max_sge, least(limit("max_send_sge"), limit("max_recv_sge")));
	CHECK_EQ(device.vendor_id, 0xffffff);
	CHECK_EQ(device.vendor_part_id, 0);
	CHECK_EQ(ibv_query_port(requester.context, 1, &port), 0);
	CHECK_REPORTED(port, max_msg_sz);
}

/* What a QP was granted must be acceptable for the next one. */
static void check_qp_limit(const char *row, size_t offset)
{
	struct ibv_qp_init_attr_ex attr = small_qp(IBV_QPT_RC);
	uint32_t *field = (uint32_t *)((char *)&attr.cap + offset);

	CONTEXT("%s", row);
	/* Then only the largest WQEs meet the reported depth. */
	if (!strcmp(row, "max_qp_wr") && limit("max_queue_bytes") != UINT64_MAX)
		attr.cap.max_send_sge = attr.cap.max_recv_sge = limit("max_send_sge");
	*field = limit(row);
	for (int i = 0; i < 2; i++) {
		struct ibv_qp *qp;

		CHECK(qp = ibv_create_qp_ex(requester.context, &attr));
		CHECK_EQ(*field, limit(row));
		CHECK_EQ(ibv_destroy_qp(qp), 0);
	}
	++*field;
	REFUSED(ibv_create_qp_ex(requester.context, &attr), EINVAL);
}

TEST(qp_sizes)
{
	open_small_pair();
	check_qp_limit("max_qp_wr", offsetof(struct ibv_qp_cap, max_send_wr));
	check_qp_limit("max_qp_wr", offsetof(struct ibv_qp_cap, max_recv_wr));
	check_qp_limit("max_send_sge", offsetof(struct ibv_qp_cap, max_send_sge));
	check_qp_limit("max_recv_sge", offsetof(struct ibv_qp_cap, max_recv_sge));
	check_qp_limit("max_inline_data", offsetof(struct ibv_qp_cap, max_inline_data));
}

/* With one SGE, a send WQE has 64 bytes and a receive WQE 32. */
TEST(queue_bytes)
{
	struct ibv_qp_init_attr_ex sends, receives;

	open_small_pair();
	sends = receives = small_qp(IBV_QPT_RC);
	sends.cap.max_send_wr = limit("max_queue_bytes") / 64 + 1;
	receives.cap.max_recv_wr = limit("max_queue_bytes") / 32 + 1;
	REFUSED(ibv_create_qp_ex(requester.context, &sends), EINVAL);
	REFUSED(ibv_create_qp_ex(requester.context, &receives), EINVAL);
	sends.cap.max_send_wr--;
	receives.cap.max_recv_wr--;
	CHECK(ibv_create_qp_ex(requester.context, &sends));
	CHECK(ibv_create_qp_ex(requester.context, &receives));
}

TEST(cq_size)
{
	int most = limit("max_cqe");
	struct ibv_cq *cq;

	open_small_pair();
	REFUSED(ibv_create_cq(requester.context, most + 1, NULL, NULL, 0), EINVAL);
	CHECK_EQ(ibv_resize_cq(requester.sends.cq, most + 1), EINVAL);
	CHECK(cq = ibv_create_cq(requester.context, most, NULL, NULL, 0));
	CHECK_EQ(cq->cqe, most);
	CHECK_EQ(ibv_resize_cq(requester.sends.cq, most), 0);
}

static struct ibv_srq *create_srq(uint32_t max_wr, uint32_t max_sge)
{
	return ibv_create_srq(requester.pd, &(struct ibv_srq_init_attr){ .attr = { max_wr, max_sge } });
}

TEST(srq_sizes)
{
	uint32_t depth = limit("max_srq_wr"), sges = limit("max_srq_sge");
	struct ibv_srq_attr larger = { .max_wr = depth + 1 };
	struct ibv_srq *srq;

	open_small_pair();
	if (!has("SRQ")) {
		REFUSED(create_srq(1, 1), EOPNOTSUPP);
		return;
	}
	REFUSED(create_srq(depth + 1, 1), EINVAL);
	REFUSED(create_srq(1, sges + 1), EINVAL);
	/* A million receives would only cost time. */
	CHECK(create_srq(least(depth, 1 << 16), 1));
	CHECK(srq = create_srq(1, sges));
	CHECK_EQ(ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR), EINVAL);
}

TEST(read_depths)
{
	struct ibv_qp_attr attr;
	int mask;

	open_small_pair();
	endpoint_advance(&requester, IBV_QPS_INIT);
	mask = endpoint_transition(&requester, IBV_QPS_INIT, IBV_QPS_RTR, &attr);
	attr.max_dest_rd_atomic = limit("max_qp_rd_atom") + 1;
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), EINVAL);
	attr.max_dest_rd_atomic--;
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), 0);
	mask = endpoint_transition(&requester, IBV_QPS_RTR, IBV_QPS_RTS, &attr);
	attr.max_rd_atomic = limit("max_qp_init_rd_atom") + 1;
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), EINVAL);
	attr.max_rd_atomic--;
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), 0);
}

/* A READ into @count SGEs of a byte. Returns what the post does. */
static int read_scattered(struct work *work, int count)
{
	struct ibv_send_wr *refused;
	struct ibv_sge sges[count];

	prepare(work, 1, IBV_WR_RDMA_READ, 1);
	for (int i = 0; i < count; i++)
		sges[i] = work->sge;
	work->wr.sg_list = sges;
	work->wr.num_sge = count;
	return ibv_post_send(requester.qp, &work->wr, &refused);
}

TEST(sges_of_a_read)
{
	struct ibv_qp_init_attr_ex attr;
	struct work work;

	open_small_pair();
	attr = small_qp(IBV_QPT_RC);
	attr.cap.max_send_sge = limit("max_send_sge");
	replace_qp(&requester, &attr);
	connect_ends();
	CHECK_EQ(read_scattered(&work, limit("max_sge_rd")), 0);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK(read_scattered(&work, limit("max_sge_rd") + 1));
}

static void *reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Memory that is not there shows that the size itself has passed. */
TEST(region_size)
{
	uint64_t most = limit("max_mr_size");
	void *hole;

	open_small_pair();
	hole = reserve(4096);
	CHECK_EQ(munmap(hole, 4096), 0);
	if (most != UINT64_MAX)
		REFUSED(ibv_reg_mr(requester.pd, hole, most + 1, 0), EINVAL);
	REFUSED(ibv_reg_mr(requester.pd, hole, least(most, 1ull << 40), 0), EFAULT);
}

/* The region is far too short, so a protection error shows that the length has passed. */
TEST(message_size)
{
	open_small_pair();
	connect_ends();
	post(1, IBV_WR_RDMA_WRITE, limit("max_msg_sz") + 1);
	expect_completion(&requester.sends, 1, IBV_WC_LOC_LEN_ERR);
	expect_state(&requester, IBV_QPS_ERR);
	reconnect_pair();
	post(2, IBV_WR_RDMA_WRITE, limit("max_msg_sz"));
	expect_completion(&requester.sends, 2, IBV_WC_LOC_PROT_ERR);
}
