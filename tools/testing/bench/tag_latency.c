// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: tag_latency GID_INDEX_0 GID_INDEX_1 SIZE TAGS TAGS
 *
 * Prints the median one-way latency, in microseconds, of two connections that take turns. On each,
 * a message matches the last of TAGS listed tags; with 0 it is a plain SEND to a QP's own queue.
 * As in perftest, each end polls on its CPU, and replaces a receive after it has answered.
 */
#include <pthread.h>
#include <sched.h>

#include "bench.h"
#include "tagged.h"

#define ROUNDS 2000
#define ROUNDS_PER_TURN 50
/* The answer must not come before its receive, so the wanted tag is listed twice. */
#define RECEIVES 2
#define INBOX 8192

static struct side {
	struct endpoint end;
	struct ibv_srq *srq;
	uint32_t tags;
} sides[2][2]; /* By connection and device. */

static uint32_t size;
static double times[2][ROUNDS];

static void post_receive(struct side *side, uint64_t tag)
{
	struct ibv_sge sge = { side->end.self.buffer + INBOX, size, side->end.mr->lkey };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_ops_wr *bad_add, add = {
		.opcode = IBV_WR_TAG_ADD,
		.tm.add = { 0, &sge, 1, tag, ~0ull },
	};

	CHECK_EQ(side->srq ? ibv_post_srq_ops(side->srq, &add, &bad_add) :
			     ibv_post_recv(side->end.qp, &receive, &bad_receive), 0);
}

static void open_side(struct side *side, struct site site, uint32_t tags)
{
	endpoint_open(&side->end, site, &default_settings);
	side->tags = tags;
	if (tags) {
		side->srq = create_tag_srq(&side->end, side->end.pd, tags + RECEIVES);
		attach_to_srq(&side->end, side->srq, default_settings.depth);
		*(struct ibv_tmh *)side->end.buffer =
			(struct ibv_tmh){ .opcode = IBV_TMH_EAGER, .tag = htobe64(tags) };
	}
}

static void send_message(struct side *side)
{
	struct ibv_sge sge = { side->end.self.buffer, size, side->end.mr->lkey };
	struct ibv_send_wr wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED,
	};
	struct ibv_wc wc;

	sge.length += side->srq ? sizeof(struct ibv_tmh) : 0;
	endpoint_post(&side->end, &wr);
	while (queue_poll(&side->end.sends, &wc))
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
}

static void await_message(struct side *side)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(side->end.receives.cq, 1, &wc))
		;
	CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == size);
	CHECK(!side->srq || wc.wc_flags & IBV_WC_TM_MATCH);
}

static void *play(void *argument)
{
	int device = (intptr_t)argument;
	cpu_set_t cpus = {};

	CPU_SET(device, &cpus);
	CHECK_EQ(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
	for (int count = 0, rounds[2] = {}; count < 2 * ROUNDS; count++) {
		int connection = count / ROUNDS_PER_TURN % 2;
		struct side *side = &sides[connection][device];
		double start = now();

		if (device)
			await_message(side);
		send_message(side);
		post_receive(side, side->tags);
		if (!device) {
			await_message(side);
			times[connection][rounds[connection]++] = now() - start;
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t server;

	CHECK_EQ(argc, 6);
	size = atoi(argv[3]);
	for (int connection = 0; connection < 2; connection++) {
		struct side *pair = sides[connection];

		open_side(&pair[0], (struct site){ "rxe0", atoi(argv[1]) }, atoi(argv[4 + connection]));
		open_side(&pair[1], (struct site){ "rxe1", atoi(argv[2]) }, pair[0].tags);
		for (int device = 0; device < 2; device++) {
			enter_namespace(device);
			endpoint_connect(&pair[device].end, pair[!device].end.self);
			for (uint32_t tag = 1; tag < pair[device].tags; tag++)
				post_receive(&pair[device], tag);
			/* The client posts one more before it takes its first message. */
			for (int i = !device; i < RECEIVES; i++)
				post_receive(&pair[device], pair[device].tags);
		}
	}
	CHECK_EQ(pthread_create(&server, NULL, play, (void *)1), 0);
	play(NULL);
	for (int connection = 0; connection < 2; connection++)
		print_one_way(times[connection], ROUNDS);
	return 0;
}
