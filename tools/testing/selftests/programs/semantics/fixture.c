// SPDX-License-Identifier: GPL-2.0
#include <poll.h>

#include "../random.h"
#include "fixture.h"

struct settings settings;
struct site sites[2];
struct endpoint requester, responder;

void open_pair(void)
{
	endpoint_open(&requester, sites[0], &settings);
	endpoint_open(&responder, sites[1], &settings);
	responder.self.psn -= 0x1000;
	requester.peer = responder.self;
	responder.peer = requester.self;
	random_fill(1, requester.buffer, settings.buffer_size);
}

void connect_ends(void)
{
	endpoint_connect(&requester, responder.self);
	endpoint_connect(&responder, requester.self);
}

void connect_pair(void)
{
	open_pair();
	connect_ends();
}

void reconnect_pair(void)
{
	move_to(&requester, IBV_QPS_RESET);
	move_to(&responder, IBV_QPS_RESET);
	connect_ends();
}

void close_pair(void)
{
	endpoint_close(&requester);
	endpoint_close(&responder);
}

void prepare(struct work *work, uint64_t id, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct ibv_send_wr *wr = &work->wr;

	work->sge = (struct ibv_sge){ requester.self.buffer, size, requester.mr->lkey };
	*wr = (struct ibv_send_wr){
		.wr_id = id,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &work->sge,
		.num_sge = 1,
	};
	if (settings.type == IBV_QPT_UD) {
		wr->wr.ud.ah = requester.ah;
		wr->wr.ud.remote_qpn = responder.self.qpn;
		wr->wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->wr.atomic.remote_addr = responder.self.buffer;
		wr->wr.atomic.rkey = responder.self.rkey;
		wr->wr.atomic.compare_add = 1;
	} else {
		wr->wr.rdma.remote_addr = responder.self.buffer;
		wr->wr.rdma.rkey = responder.self.rkey;
	}
}

void submit(struct work *work)
{
	endpoint_post(&requester, &work->wr);
}

void post(uint64_t id, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct work work;

	prepare(&work, id, opcode, size);
	submit(&work);
}

void post_receive(struct endpoint *end, uint64_t id, uint32_t size)
{
	struct ibv_sge sge = { end->self.buffer, size, end->mr->lkey };
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_recv(end->qp, &wr, &refused), 0);
}

struct ibv_qp_attr query(struct endpoint *end)
{
	int everything = (IBV_QP_DEST_QPN << 1) - 1;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {};

	CHECK_EQ(ibv_query_qp(end->qp, &attr, everything, &init), 0);
	return attr;
}

void move_to(struct endpoint *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE), 0);
}

uint64_t counter(const struct endpoint *end, const char *name)
{
	char path[256];
	uint64_t value;
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/hw_counters/%s",
		 end->site.device, name);
	CHECK(file = fopen(path, "r"));
	CHECK_EQ(fscanf(file, "%lu", &value), 1);
	fclose(file);
	return value;
}

struct ibv_wc expect_completion(struct queue *queue, uint64_t id, enum ibv_wc_status status)
{
	double deadline = now() + PATIENCE_SECONDS;
	struct ibv_wc wc;

	for (; !queue_poll(queue, &wc); usleep(100))
		if (now() > deadline)
			FAIL("%lu never completed; expected \"%s\"", id, ibv_wc_status_str(status));
	if (wc.wr_id != id || wc.status != status)
		FAIL("%lu completed with \"%s\"; expected %lu with \"%s\"", wc.wr_id,
		     ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	return wc;
}

void expect_no_completion(struct queue *queue)
{
	struct ibv_wc wc;

	usleep(QUIET_MICROSECONDS);
	if (queue_poll(queue, &wc))
		FAIL("%lu completed with \"%s\"; expected nothing", wc.wr_id,
		     ibv_wc_status_str(wc.status));
}

struct ibv_async_event expect_event(struct endpoint *end, enum ibv_event_type type)
{
	struct ibv_async_event event;

	/* GID changes, such as a late link-local address, are not the test's doing. */
	do {
		WAIT_UNTIL(readable(end->context->async_fd));
		CHECK_EQ(ibv_get_async_event(end->context, &event), 0);
		ibv_ack_async_event(&event);
	} while (event.event_type == IBV_EVENT_GID_CHANGE);
	if (event.event_type != type)
		FAIL("got the event \"%s\", not \"%s\"", ibv_event_type_str(event.event_type),
		     ibv_event_type_str(type));
	return event;
}

void expect_state(struct endpoint *end, enum ibv_qp_state state)
{
	WAIT_UNTIL(query(end).qp_state == state);
}

void expect_working_pair(void)
{
	uint32_t header = settings.type == IBV_QPT_UD ? GRH_SIZE : 0, size = 777;

	memset(responder.buffer, 0, header + size);
	post_receive(&responder, 901, header + size);
	post(902, IBV_WR_SEND, size);
	expect_completion(&requester.sends, 902, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(&responder.receives, 901, IBV_WC_SUCCESS).byte_len,
		 header + size);
	CHECK(!memcmp(responder.buffer + header, requester.buffer, size));
}

bool readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

bool is_zero(const uint8_t *bytes, size_t size)
{
	return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}
