// SPDX-License-Identifier: GPL-2.0
/* Situations in which users have seen rdma_rxe fail. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "../random.h"
#include "../fixture/fixture.h"

#define MIB (1u << 20)
#define LARGEST_MESSAGE (1u << 31)
#define CHUNK (8 * MIB)
#define SENDERS 8

TEST(rnr_storm_is_paced)
{
	const double wait = 0.06144;
	uint64_t naks, packets;
	double start;

	settings.min_rnr_timer = 25;
	connect_pair();
	start = now();
	naks = counter(&responder, "send_rnr_err");
	packets = counter(&requester, "sent_pkts");
	for (int id = 0; id < 16; id++)
		post(id, IBV_WR_SEND, 64);
	WAIT_UNTIL(counter(&responder, "send_rnr_err") >= naks + 10);
	naks = counter(&responder, "send_rnr_err") - naks;
	packets = counter(&requester, "sent_pkts") - packets;
	/* A slow host only makes these truer. A round is at most the queue and its probes. */
	CHECK(naks <= 2 * (1 + (now() - start) / wait));
	CHECK(packets <= 32 * (1 + (now() - start) / wait));
	for (int id = 0; id < 16; id++)
		post_receive(&responder, id, 64);
	for (int id = 0; id < 16; id++)
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
}

TEST(deep_queue_of_large_transfers)
{
	settings.timeout = 14; /* What perftest and most MPIs use. */
	settings.mtu = IBV_MTU_4096;
	settings.depth = 128;
	settings.rd_atomic = 16;
	connect_pair();
	for (unsigned int id = 0; id < settings.depth; id++)
		post(id, id % 4 < 2 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, MIB);
	for (unsigned int id = 0; id < settings.depth; id++)
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
	random_fill(1, requester.buffer, MIB);
	CHECK(!memcmp(responder.buffer, requester.buffer, MIB));
}

/* Each QP is new, and has not measured its round trip. No READ may be asked for twice. */
static void read_once(int qps, uint32_t size)
{
	uint64_t duplicates;
	struct ibv_qp **readers;
	struct ibv_wc wc;

	CHECK(readers = calloc(qps, sizeof(*readers)));
	settings.timeout = 22;
	settings.mtu = IBV_MTU_4096;
	settings.cq_size = qps;
	open_pair();
	for (int i = 0; i < qps; i++) {
		connect_another_pair(1);
		readers[i] = requester.qp;
	}
	duplicates = counter(&responder, "duplicate_request");
	for (int i = 0; i < qps; i++) {
		requester.qp = readers[i];
		post(i, IBV_WR_RDMA_READ, size);
	}
	for (int i = 0; i < qps; i++) {
		WAIT_UNTIL(queue_poll(&requester.sends, &wc));
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	}
	CHECK_EQ(counter(&responder, "duplicate_request"), duplicates);
}

TEST(long_read_is_not_repeated)
{
	read_once(1, MIB);
}

TEST(many_reads_are_not_repeated)
{
	read_once(500, 64 << 10);
}

/* One chunk of memory over and over, and then another, so that a wrong offset shows. */
static struct ibv_mr *register_largest(struct endpoint *end)
{
	uint8_t *start = mmap(NULL, LARGEST_MESSAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = memfd_create("chunks", 0);
	struct ibv_mr *mr;

	CHECK(start != MAP_FAILED && !ftruncate(fd, 2 * CHUNK));
	for (size_t at = 0; at < LARGEST_MESSAGE; at += CHUNK)
		CHECK(mmap(start + at, CHUNK, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
			   at + CHUNK == LARGEST_MESSAGE ? CHUNK : 0) != MAP_FAILED);
	CHECK(mr = ibv_reg_mr(end->pd, start, LARGEST_MESSAGE, FULL_ACCESS));
	return mr;
}

static uint8_t *both_chunks(struct ibv_mr *mr)
{
	return (uint8_t *)mr->addr + LARGEST_MESSAGE - 2 * CHUNK;
}

static struct ibv_wc await_largest(struct queue *queue)
{
	struct ibv_wc wc;

	while (!queue_poll(queue, &wc)) /* The suite's time limit bounds this. */
		usleep(10000);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return wc;
}

TEST(message_of_2_gib)
{
	struct ibv_mr *local, *remote;
	struct work work;

	settings.mtu = IBV_MTU_4096;
	connect_pair();
	local = requester.mr = register_largest(&requester);
	remote = responder.mr = register_largest(&responder);
	requester.self.buffer = (uintptr_t)local->addr;
	responder.self.buffer = (uintptr_t)remote->addr;
	responder.self.rkey = remote->rkey;

	random_fill(2, both_chunks(local), 2 * CHUNK);
	post_receive(&responder, 1, LARGEST_MESSAGE);
	post(2, IBV_WR_SEND, LARGEST_MESSAGE);
	await_largest(&requester.sends);
	CHECK_EQ(await_largest(&responder.receives).byte_len, LARGEST_MESSAGE);
	CHECK(!memcmp(both_chunks(local), both_chunks(remote), 2 * CHUNK));

	random_fill(3, both_chunks(remote), 2 * CHUNK);
	prepare(&work, 3, IBV_WR_RDMA_READ, LARGEST_MESSAGE);
	submit(&work);
	CHECK_EQ(await_largest(&requester.sends).byte_len, LARGEST_MESSAGE);
	CHECK(!memcmp(both_chunks(local), both_chunks(remote), 2 * CHUNK));
}

TEST(unprivileged_user_within_memlock)
{
	struct ibv_mr *mr;

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 3 * MIB, 3 * MIB }));
	CHECK(!setgid(NOBODY) && !setuid(NOBODY));
	connect_pair();
	expect_working_pair();
	CHECK(mr = ibv_reg_mr(requester.pd, requester.buffer, MIB, FULL_ACCESS));
	CHECK(!ibv_reg_mr(requester.pd, requester.buffer, MIB, FULL_ACCESS));
	CHECK_EQ(errno, ENOMEM);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	CHECK(ibv_reg_mr(requester.pd, requester.buffer, MIB, FULL_ACCESS));
	expect_working_pair();
}

/* In each round every sender writes at once to the one device, and every one must get through. */
TEST(incast)
{
	static struct endpoint senders[SENDERS], targets[SENDERS];
	const char *seconds = getenv("INCAST_SECONDS");
	double end;

	CHECK(seconds);
	settings.buffer_size = 128 << 10;
	for (int i = 0; i < SENDERS; i++) {
		connect_pair();
		senders[i] = requester;
		targets[i] = responder;
	}
	end = now() + atoi(seconds);
	for (uint64_t round = 0; !round || now() < end; round++) {
		for (int i = 0; i < SENDERS; i++) {
			requester = senders[i];
			responder = targets[i];
			random_fill(round * SENDERS + i, requester.buffer, settings.buffer_size);
			post(round, IBV_WR_RDMA_WRITE, settings.buffer_size);
		}
		for (int i = 0; i < SENDERS; i++) {
			expect_completion(&senders[i].sends, round, IBV_WC_SUCCESS);
			CHECK(!memcmp(targets[i].buffer, senders[i].buffer, settings.buffer_size));
		}
	}
}
