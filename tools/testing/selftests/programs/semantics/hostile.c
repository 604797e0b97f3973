// SPDX-License-Identifier: GPL-2.0
/* Abuse under traffic. The kernel must survive it, which vm checks, and the device must work. */
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <stdatomic.h>

#include "../random.h"
#include "../fixture/fixture.h"

#define RINGS 8 /* Two work queues and two CQs at each end. */

static struct {
	struct rxe_queue_buf *header;
	size_t size;
} rings[RINGS];
static atomic_bool scribbling;

static void find_rings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[512];
	int count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "/infiniband/uverbs"))
			continue;
		CHECK(count < RINGS && sscanf(line, "%lx-%lx", &start, &end) == 2);
		rings[count].header = (void *)start;
		rings[count++].size = end - start;
	}
	fclose(maps);
	CHECK_EQ(count, RINGS);
}

/* Mostly single bytes, so that many WQEs stay plausible enough to get past the first check. */
static void *scribble(void *seed)
{
	uint64_t random = (uintptr_t)seed;

	while (scribbling) {
		int ring = random_below(&random, RINGS), choice = random_below(&random, 200);
		volatile struct rxe_queue_buf *header = rings[ring].header;
		uint32_t value = random_next(&random);

		if (choice == 0)
			header->producer_index = value >> value % 32;
		else if (choice == 1)
			header->consumer_index = value >> value % 32;
		else if (choice == 2)
			header->index_mask = header->log2_elem_size = value;
		else
			((volatile uint8_t *)header)[random_below(&random, rings[ring].size)] = value;
	}
	return NULL;
}

/* The provider trusts the rings, so it cannot be used once they are spoilt. */
static bool ring_doorbell(struct endpoint *end)
{
	struct ib_uverbs_post_send_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint64_t response;
		uint32_t qp_handle, wr_count, sge_count, wqe_size;
	} command = {
		.header = { IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, sizeof(response) / 4 },
		.response = (uintptr_t)&response,
		.qp_handle = end->qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};

	return write(end->context->cmd_fd, &command, sizeof(command)) == sizeof(command);
}

static void start_traffic(uint32_t size)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	struct work works[32];

	for (size_t id = 0; id < ARRAY_SIZE(works); id++) {
		post_receive(&responder, id, GRH_SIZE + size);
		prepare(&works[id], id, opcodes[settings.type == IBV_QPT_RC ? id % 4 : 0], size);
		if (id)
			works[id - 1].wr.next = &works[id].wr;
	}
	submit(works);
}

TEST(garbage_in_mapped_rings)
{
	settings.buffer_size = 1 << 16;
	settings.depth = settings.cq_size = 32;
	for (uintptr_t round = 0; round < 40; round++) {
		pthread_t scribbler;

		CONTEXT("round %lu", round);
		settings.type = round % 4 ? IBV_QPT_RC : IBV_QPT_UD;
		connect_pair();
		find_rings();
		start_traffic(round % 4 ? 30000 : 1000);
		CHECK(ring_doorbell(&requester));
		scribbling = true;
		CHECK_EQ(pthread_create(&scribbler, NULL, scribble, (void *)round), 0);
		for (int i = 0; i < 20; i++, usleep(500)) {
			ring_doorbell(&requester);
			ring_doorbell(&responder);
		}
		move_to(&requester, IBV_QPS_ERR);
		move_to(&responder, IBV_QPS_RESET);
		scribbling = false;
		pthread_join(scribbler, NULL);
		close_pair();
	}
	connect_pair();
	expect_working_pair();
}

TEST(teardown_under_traffic)
{
	settings.buffer_size = 1 << 17;
	for (int round = 0; round < 30; round++) {
		struct endpoint *victim = round % 2 ? &requester : &responder;

		CONTEXT("round %d", round);
		connect_pair();
		start_traffic(100000);
		if (round % 3 == 0) {
			move_to(victim, IBV_QPS_RESET);
		} else if (round % 3 == 1) {
			CHECK_EQ(ibv_dereg_mr(victim->mr), 0);
			CHECK(victim->mr = ibv_reg_mr(victim->pd, victim->buffer, 64, 0));
		}
		close_pair();
	}
	connect_pair();
	expect_working_pair();
}

TEST(device_deleted_while_held)
{
	char command[128];

	connect_pair();
	start_traffic(500000);
	snprintf(command, sizeof(command), "rdma link delete %s", requester.site.device);
	alarm(PATIENCE_SECONDS); /* The delete must not wait for this process. */
	CHECK_EQ(system(command), 0);
	expect_event(&requester, IBV_EVENT_DEVICE_FATAL);
	CHECK(!ibv_alloc_pd(requester.context));
	CHECK_EQ(errno, EIO);
}
