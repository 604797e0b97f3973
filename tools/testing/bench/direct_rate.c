// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: direct_rate write GID_INDEX_0 GID_INDEX_1 SECONDS
 *        direct_rate frames SECONDS
 *
 * Sends batches of 64-byte messages from rxe0 through the direct verbs. "write" prints RC WRITEs per
 * second. "frames" prints frames per second for a raw packet QP and for sendmmsg(), which take turns.
 */
#include <infiniband/rxedv.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include "bench.h"
#include "fixture/raw_pair.h"

#define SIZE 64
#define BATCH 32
#define DEPTH 128
#define TURNS 20

/* Returns how many requests have completed. */
static uint64_t stream(enum ibv_wr_opcode opcode, double seconds)
{
	const struct rxe_rs_wqe template = {
		.opcode = opcode,
		.count = 1,
		.wr.rdma = { responder.self.buffer, responder.self.rkey },
		.data.sge = { requester.self.buffer, SIZE, requester.mr->lkey },
	};
	uint64_t posted = 0, completed = 0;
	double end = now() + seconds;
	struct rxedv_qp rings;
	struct rxedv_ring cq;
	bool posting = true;

	CHECK_EQ(rxedv_query_qp(requester.qp, &rings, sizeof(rings)), 0);
	CHECK_EQ(rxedv_query_cq(requester.sends.cq, &cq), 0);
	while (posting || completed < posted) {
		if (posting && posted - completed < DEPTH) {
			struct rxe_rs_wqe *wqe = NULL;

			for (int i = 0; i < BATCH; i++)
				*(wqe = rxedv_slot(&rings.sq, *rings.sq.producer + i)) = template;
			wqe->flags = IBV_SEND_SIGNALED;
			CHECK_EQ(rxedv_submit(requester.qp, BATCH), 0);
			posted += BATCH;
			posting = now() < end;
		}
		for (; rxedv_filled(&cq); rxedv_consume(&cq, 1), completed += BATCH)
			CHECK_EQ(((struct ibv_wc *)rxedv_slot(&cq, *cq.consumer))->status, IBV_WC_SUCCESS);
	}
	return completed;
}

static void measure_writes(double seconds)
{
	double start;
	uint64_t count;

	open_pair();
	enter_namespace(1);
	endpoint_connect(&responder, requester.self);
	enter_namespace(0);
	endpoint_connect(&requester, responder.self);
	start = now();
	count = stream(IBV_WR_RDMA_WRITE, seconds);
	printf("%f\n", count / (now() - start));
	CHECK(!memcmp(responder.buffer, requester.buffer, SIZE));
}

static void send_by_socket(int fd, double seconds)
{
	struct iovec frame = { requester.buffer, SIZE };
	struct mmsghdr batch[BATCH];

	for (int i = 0; i < BATCH; i++)
		batch[i] = (struct mmsghdr){ .msg_hdr = { .msg_iov = &frame, .msg_iovlen = 1 } };
	for (double end = now() + seconds; now() < end;)
		CHECK_EQ(sendmmsg(fd, batch, BATCH, 0), BATCH);
}

/* What the interface says has left. */
static uint64_t frames_sent(void)
{
	FILE *table = fopen("/proc/self/net/dev", "r");
	uint64_t count;
	char line[512];

	do
		CHECK(table && fgets(line, sizeof(line), table));
	while (sscanf(line, " veth0: %*u %*u %*u %*u %*u %*u %*u %*u %*u %lu", &count) != 1);
	fclose(table);
	return count;
}

static void measure_frames(double seconds)
{
	int fd = socket_on_side(0, AF_PACKET, SOCK_RAW), on = 1;
	struct sockaddr_ll link = { .sll_family = AF_PACKET, .sll_ifindex = if_nametoindex("veth0") };
	double frames[2] = {}, times[2] = {};

	CHECK_EQ(bind(fd, (struct sockaddr *)&link, sizeof(link)), 0);
	CHECK_EQ(setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)), 0);
	open_raw_pair();
	memcpy(requester.buffer, plain_frame(SIZE).bytes, SIZE);
	for (int turn = 0; turn < 2 * TURNS; turn++) {
		uint64_t before = frames_sent();
		double start = now();

		if (turn % 2)
			send_by_socket(fd, seconds / TURNS);
		else
			stream(IBV_WR_SEND, seconds / TURNS);
		times[turn % 2] += now() - start;
		frames[turn % 2] += frames_sent() - before;
	}
	printf("%f %f\n", frames[0] / times[0], frames[1] / times[1]);
}

int main(int argc, char **argv)
{
	bool writes = argc == 5 && !strcmp(argv[1], "write");

	CHECK(writes || (argc == 3 && !strcmp(argv[1], "frames")));
	sites[0] = (struct site){ "rxe0", writes ? atoi(argv[2]) : 0 };
	sites[1] = (struct site){ "rxe1", writes ? atoi(argv[3]) : 0 };
	settings = default_settings;
	settings.depth = DEPTH;
	settings.mtu = IBV_MTU_4096;
	(writes ? measure_writes : measure_frames)(atof(argv[argc - 1]));
	return 0;
}
