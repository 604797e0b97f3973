// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: load write|read SECONDS QPS DEPTH TRAFFIC_CLASS TCP_FLOWS GID_INDEX_0 GID_INDEX_1
 *
 * Keeps RC QPs and TCP flows busy between rxe0 and rxe1, with all data going the same way. After a
 * warm-up, it counts what each of them delivers in the same interval, and prints that as JSON.
 * A QP that fails is a result. Wrong data or a completion out of order ends the program.
 */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "bench.h"
#include "endpoint.h"

#define SIZE 65536
#define PACKET 1024
#define MOST_FLOWS 64
#define WARM_UP_SECONDS 1

static struct connection {
	struct ibv_qp *qps[2];
	uint32_t posted, completed;
	uint64_t counted;
	bool dead;
} connections[MOST_FLOWS];

static struct stream {
	int sockets[2];
	pthread_t sender, receiver;
	_Atomic uint64_t sent, received, counted;
} streams[MOST_FLOWS];

static struct endpoint ends[2];
static int qp_count, stream_count, depth;
/* The side that has the data: 0 for a WRITE, and 1 for a READ. */
static int source;
static double start, end;

static bool counts(double time)
{
	return time >= start && time < end;
}

static void run_on(int cpu)
{
	cpu_set_t set = {};

	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
	CHECK_EQ(sched_setaffinity(0, sizeof(set), &set), 0);
}

static void open_end(int side, int gid_index)
{
	struct settings settings = default_settings;
	struct ibv_device_attr device;

	settings.mtu = IBV_MTU_1024;
	settings.timeout = 14;
	settings.cq_size = qp_count * depth;
	settings.buffer_size = (size_t)qp_count * depth * SIZE;
	endpoint_open(&ends[side], (struct site){ side ? "rxe1" : "rxe0", gid_index }, &settings);
	CHECK_EQ(ibv_query_device(ends[side].context, &device), 0);
	ends[side].settings.rd_atomic = depth < device.max_qp_rd_atom ? depth : device.max_qp_rd_atom;
}

static void connect_qps(struct connection *connection, int traffic_class)
{
	for (int side = 0; side < 2; side++) {
		struct ibv_qp_init_attr init = {
			.send_cq = ends[side].sends.cq,
			.recv_cq = ends[side].receives.cq,
			.cap = { depth, 1, 1, 1, 0 },
			.qp_type = IBV_QPT_RC,
			.sq_sig_all = 1,
		};

		CHECK(connection->qps[side] = ibv_create_qp(ends[side].pd, &init));
	}
	for (int side = 0; side < 2; side++) {
		ends[side].peer = ends[!side].self;
		ends[side].peer.qpn = connection->qps[!side]->qp_num;
		for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
			struct ibv_qp_attr attr;
			int mask = endpoint_transition(&ends[side], state - 1, state, &attr);

			attr.ah_attr.grh.traffic_class = traffic_class;
			CHECK_EQ(ibv_modify_qp(connection->qps[side], &attr, mask), 0);
		}
	}
}

/* A request's ID is its connection's index above its number. */
static uint8_t *buffer_of(int side, uint64_t id)
{
	return ends[side].buffer + ((id >> 32) * depth + (uint32_t)id % depth) * SIZE;
}

/* The first word of each packet tells its message and its place. The ICRC guards the rest. */
static uint64_t stamp(uint64_t id, size_t offset)
{
	return ~(id * SIZE + offset);
}

static void post_next(struct connection *connection)
{
	uint64_t id = (uint64_t)(connection - connections) << 32 | connection->posted++;
	struct ibv_sge sge = { (uintptr_t)buffer_of(0, id), SIZE, ends[0].mr->lkey };
	struct ibv_send_wr *refused, wr = {
		.wr_id = id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = source ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		.wr.rdma = { (uintptr_t)buffer_of(1, id), ends[1].mr->rkey },
	};
	uint8_t *data = buffer_of(source, id);

	for (size_t offset = 0; offset < SIZE; offset += PACKET)
		*(uint64_t *)(data + offset) = stamp(id, offset);
	/* rdma_rxe refuses the doorbell of a QP that has just failed. */
	if (ibv_post_send(connection->qps[0], &wr, &refused))
		connection->dead = true;
}

static void complete(const struct ibv_wc *wc)
{
	struct connection *connection = &connections[wc->wr_id >> 32];
	const uint8_t *data = buffer_of(!source, wc->wr_id);

	connection->dead |= wc->status != IBV_WC_SUCCESS;
	if (connection->dead)
		return;
	CHECK_EQ((uint32_t)wc->wr_id, connection->completed++);
	for (size_t offset = 0; offset < SIZE; offset += PACKET)
		CHECK_EQ(*(const uint64_t *)(data + offset), stamp(wc->wr_id, offset));
	connection->counted += counts(now()) ? SIZE : 0;
	post_next(connection);
}

/* Sleeps on events, because the router needs the CPUs too. */
static void keep_qps_busy(void)
{
	struct pollfd channel = { .fd = ends[0].channel->fd, .events = POLLIN };
	struct ibv_cq *cq = ends[0].sends.cq;
	bool armed = false;
	struct ibv_wc wc;
	void *context;

	for (int i = 0; i < qp_count * depth; i++)
		post_next(&connections[i % qp_count]);
	while (now() < end) {
		if (queue_poll(&ends[0].sends, &wc)) {
			complete(&wc);
		} else if (!armed) {
			CHECK_EQ(ibv_req_notify_cq(cq, 0), 0);
			armed = true;
		} else if (poll(&channel, 1, 100) > 0) {
			CHECK_EQ(ibv_get_cq_event(ends[0].channel, &cq, &context), 0);
			ibv_ack_cq_events(cq, 1);
			armed = false;
		}
	}
	for (int side = 0; side < 2; side++)
		for (int i = 0; i < qp_count; i++)
			CHECK_EQ(ibv_destroy_qp(connections[i].qps[side]), 0);
}

static void connect_streams(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	socklen_t len = sizeof(address);
	int listener;

	address.sin_addr.s_addr = htonl(0x0a000102); /* 10.0.1.2, as in routed.py */
	enter_namespace(1);
	CHECK((listener = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
	CHECK(!bind(listener, &address, len) && !getsockname(listener, &address, &len));
	CHECK_EQ(listen(listener, 1), 0);
	enter_namespace(0);
	for (int i = 0; i < stream_count; i++) {
		CHECK((streams[i].sockets[0] = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
		CHECK_EQ(connect(streams[i].sockets[0], &address, len), 0);
		CHECK((streams[i].sockets[1] = accept(listener, NULL, NULL)) >= 0);
	}
}

static void *send_stream(void *argument)
{
	static const char data[SIZE];
	struct stream *stream = argument;

	run_on(source);
	for (; now() < end; stream->sent += SIZE)
		CHECK_EQ(send(stream->sockets[source], data, SIZE, 0), SIZE);
	return NULL;
}

static void *receive_stream(void *argument)
{
	struct stream *stream = argument;
	char data[SIZE];
	ssize_t len;

	run_on(!source);
	while ((len = recv(stream->sockets[!source], data, SIZE, 0)) > 0) {
		stream->counted += counts(now()) ? len : 0;
		stream->received += len;
	}
	FAIL("a TCP flow has ended: %m");
}

static void print_results(void)
{
	int dead = 0;

	printf("{\"qps\": [");
	for (int i = 0; i < qp_count; dead += connections[i++].dead)
		printf("%s%lu", i ? ", " : "", connections[i].counted);
	printf("], \"tcp\": [");
	for (int i = 0; i < stream_count; i++)
		printf("%s%lu", i ? ", " : "", streams[i].counted);
	printf("], \"dead\": %d}\n", dead);
}

int main(int argc, char **argv)
{
	CHECK_EQ(argc, 9);
	source = !strcmp(argv[1], "read");
	qp_count = atoi(argv[3]);
	depth = atoi(argv[4]);
	stream_count = atoi(argv[6]);
	CHECK(qp_count <= MOST_FLOWS && stream_count <= MOST_FLOWS && depth > 0);

	run_on(0);
	connect_streams();
	for (int side = 0; qp_count && side < 2; side++)
		open_end(side, atoi(argv[7 + side]));
	for (int i = 0; i < qp_count; i++)
		connect_qps(&connections[i], atoi(argv[5]));

	start = now() + WARM_UP_SECONDS;
	end = start + atoi(argv[2]);
	for (struct stream *stream = streams; stream < streams + stream_count; stream++) {
		CHECK_EQ(pthread_create(&stream->receiver, NULL, receive_stream, stream), 0);
		CHECK_EQ(pthread_create(&stream->sender, NULL, send_stream, stream), 0);
	}
	if (qp_count)
		keep_qps_busy();
	/* A reset is not ECT, so RED could drop it and spoil the count if the queue were still full. */
	for (struct stream *stream = streams; stream < streams + stream_count; stream++) {
		CHECK_EQ(pthread_join(stream->sender, NULL), 0);
		WAIT_UNTIL(stream->received == stream->sent);
	}
	print_results();
	return 0;
}
