// SPDX-License-Identifier: GPL-2.0
/*
 * Connection management. The client is in ns0 and the server in ns1, and a site's "device" is its
 * IP address. The server has a second address, which ends in 3 where the first ends in 2.
 */
#include <fcntl.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "../random.h"
#include "../fixture/change.h"
#include "../fixture/fixture.h"

#define PORT "7471"
#define REQUEST_DATA 56
#define REPLY_DATA 196
#define REJECT_DATA 148
#define MESSAGE 3000
#define REJECT_NO_LISTENER 8
#define REJECT_BY_CONSUMER 28

struct side {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	uint8_t buffer[2][MESSAGE];
};

static struct side client, server;
static uint8_t noise[MESSAGE];
static uint8_t ack_timeout; /* Of the client, if not the default. */

static const char *first_address(void)
{
	return sites[1].device;
}

static const char *second_address(void)
{
	return strchr(first_address(), ':') ? "fd00::3" : "10.0.0.3";
}

static const char *wildcard(void)
{
	return strchr(first_address(), ':') ? "::" : "0.0.0.0";
}

static struct sockaddr *parse(const char *host, const char *port)
{
	struct addrinfo *found, hints = { .ai_flags = AI_NUMERICHOST };

	CHECK_EQ(getaddrinfo(host, port, &hints, &found), 0);
	return found->ai_addr;
}

static void expect_address(const struct sockaddr *address, const char *expected)
{
	char host[NI_MAXHOST];

	CHECK_EQ(getnameinfo(address, sizeof(struct sockaddr_in6), host, sizeof(host), NULL, 0,
			     NI_NUMERICHOST), 0);
	if (strcmp(host, expected))
		FAIL("the address is %s, not %s", host, expected);
}

static struct rdma_cm_id *create_id(const char *namespace)
{
	int fd = open(namespace, O_RDONLY);
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	CHECK(!setns(fd, CLONE_NEWNET) && !close(fd));
	CHECK(channel = rdma_create_event_channel());
	CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Returns a copy, whose private data lasts until the next call. */
static struct rdma_cm_event expect_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	static uint8_t data[256];
	struct rdma_cm_event *event, copy;

	/* Each lost MAD costs seconds, so only the suite's time limit bounds this. */
	CHECK(!rdma_get_cm_event(id->channel, &event));
	if (event->event != type)
		FAIL("got %s (%d), not %s", rdma_event_str(event->event), event->status,
		     rdma_event_str(type));
	copy = *event;
	if (copy.param.conn.private_data)
		memcpy(data, copy.param.conn.private_data, copy.param.conn.private_data_len);
	copy.param.conn.private_data = data;
	CHECK(!rdma_ack_cm_event(event));
	return copy;
}

static struct rdma_conn_param offer(const uint8_t *data, uint8_t size)
{
	return (struct rdma_conn_param){
		.private_data = data,
		.private_data_len = size,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
}

static void expect_data(struct rdma_cm_event event, const uint8_t *data, uint8_t size)
{
	CHECK_EQ(event.param.conn.private_data_len, size);
	CHECK(!memcmp(event.param.conn.private_data, data, size));
}

static void create_qp(struct side *side)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 2, 2, 1, 1, 0 } };

	CHECK(!rdma_create_qp(side->id, NULL, &attr));
	CHECK(side->mr = ibv_reg_mr(side->id->pd, side->buffer, sizeof(side->buffer),
				    IBV_ACCESS_LOCAL_WRITE));
}

static struct rdma_cm_id *listen_on(const char *address)
{
	struct rdma_cm_id *id = create_id("/run/netns/ns1");

	CHECK(!rdma_bind_addr(id, parse(address, PORT)) && !rdma_listen(id, 4));
	return id;
}

static void request(const char *address)
{
	struct rdma_conn_param param = offer(noise, REQUEST_DATA);

	random_fill(1, noise, sizeof(noise));
	client.id = create_id("/run/netns/ns0");
	if (ack_timeout)
		CHECK(!rdma_set_option(client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				       &ack_timeout, 1));
	CHECK(!rdma_resolve_addr(client.id, NULL, parse(address, PORT), PATIENCE_SECONDS * 1000));
	expect_cm_event(client.id, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(client.id, PATIENCE_SECONDS * 1000));
	expect_cm_event(client.id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(&client);
	CHECK(!rdma_connect(client.id, &param));
}

static void take_request(struct rdma_cm_id *listener, const char *address)
{
	struct rdma_cm_event event = expect_cm_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST);

	random_fill(1, noise, sizeof(noise));
	CHECK(event.listen_id == listener);
	expect_data(event, noise, REQUEST_DATA);
	server.id = event.id;
	expect_address(rdma_get_local_addr(server.id), address);
	expect_address(rdma_get_peer_addr(server.id), sites[0].device);
}

static void accept_request(void)
{
	struct rdma_conn_param param = offer(noise + 1, REPLY_DATA);

	create_qp(&server);
	CHECK(!rdma_accept(server.id, &param));
}

static enum ibv_wc_status outcome(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	WAIT_UNTIL(ibv_poll_cq(cq, 1, &wc));
	return wc.status;
}

static enum ibv_wc_status send_noise(struct side *from)
{
	struct ibv_sge sge = { (uintptr_t)from->buffer[0], MESSAGE, from->mr->lkey };
	struct ibv_send_wr *refused, wr = {
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1,
	};

	memcpy(from->buffer[0], noise, MESSAGE);
	CHECK_EQ(ibv_post_send(from->id->qp, &wr, &refused), 0);
	return outcome(from->id->send_cq);
}

static void deliver(struct side *from, struct side *to)
{
	struct ibv_sge sge = { (uintptr_t)memset(to->buffer[1], 0, MESSAGE), MESSAGE, to->mr->lkey };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_recv(to->id->qp, &wr, &refused), 0);
	CHECK_EQ(send_noise(from), IBV_WC_SUCCESS);
	CHECK_EQ(outcome(to->id->recv_cq), IBV_WC_SUCCESS);
	CHECK(!memcmp(to->buffer[1], noise, MESSAGE));
}

static void establish(struct rdma_cm_id *listener, const char *address)
{
	request(address);
	take_request(listener, address);
	CHECK_EQ(rdma_get_dst_port(server.id), rdma_get_src_port(client.id));
	accept_request();
	expect_data(expect_cm_event(client.id, RDMA_CM_EVENT_ESTABLISHED), noise + 1, REPLY_DATA);
	expect_cm_event(server.id, RDMA_CM_EVENT_ESTABLISHED);
	deliver(&client, &server);
	deliver(&server, &client);
}

static void converse(struct rdma_cm_id *listener, const char *address)
{
	establish(listener, address);
	CHECK(!rdma_disconnect(client.id));
	expect_cm_event(server.id, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!rdma_disconnect(server.id));
	expect_cm_event(client.id, RDMA_CM_EVENT_DISCONNECTED);
	rdma_destroy_qp(server.id);
	CHECK(!rdma_destroy_id(server.id));
}

static void expect_no_listener(const char *address)
{
	request(address);
	CHECK_EQ(expect_cm_event(client.id, RDMA_CM_EVENT_REJECTED).status, REJECT_NO_LISTENER);
}

TEST(wildcard_listener)
{
	struct rdma_cm_id *listener = listen_on(wildcard());

	converse(listener, first_address());
	converse(listener, second_address());
}

TEST(specific_listener)
{
	struct rdma_cm_id *listener = listen_on(first_address());

	request(second_address());
	expect_cm_event(client.id, RDMA_CM_EVENT_REJECTED);
	CHECK(!readable(listener->channel->fd));
	converse(listener, first_address());
}

TEST(two_listeners_on_one_port)
{
	struct rdma_cm_id *first = listen_on(first_address()), *second = listen_on(second_address());

	converse(second, second_address());
	CHECK(!readable(first->channel->fd));
	converse(first, first_address());
	CHECK(!readable(second->channel->fd));
}

TEST(no_listener)
{
	expect_no_listener(first_address());
}

TEST(reject_with_private_data)
{
	struct rdma_cm_id *listener = listen_on(first_address());
	struct rdma_cm_event event;

	request(first_address());
	take_request(listener, first_address());
	CHECK(!rdma_reject(server.id, noise + 2, REJECT_DATA));
	event = expect_cm_event(client.id, RDMA_CM_EVENT_REJECTED);
	CHECK_EQ(event.status, REJECT_BY_CONSUMER);
	expect_data(event, noise + 2, REJECT_DATA);
	converse(listener, first_address());
}

TEST(killed_peer_disconnects)
{
	struct rdma_cm_id *listener;
	int ready[2];
	pid_t peer;
	char byte;

	CHECK(!pipe(ready) && (peer = fork()) >= 0);
	if (!peer) {
		CHECK_EQ(read(ready[0], &byte, 1), 1);
		request(first_address());
		expect_cm_event(client.id, RDMA_CM_EVENT_ESTABLISHED);
		pause();
	}
	listener = listen_on(first_address());
	CHECK_EQ(write(ready[1], "", 1), 1);
	take_request(listener, first_address());
	accept_request();
	expect_cm_event(server.id, RDMA_CM_EVENT_ESTABLISHED);
	CHECK(!kill(peer, SIGKILL) && waitpid(peer, NULL, 0) == peer);
	expect_cm_event(server.id, RDMA_CM_EVENT_DISCONNECTED);
}

TEST(silent_peer_exceeds_retries)
{
	ack_timeout = 15;
	establish(listen_on(first_address()), first_address());
	CHECK_EQ(system("tc -n ns1 filter add dev veth1 ingress matchall action drop"), 0);
	CHECK_EQ(send_noise(&client), IBV_WC_RETRY_EXC_ERR);
}

/* For links.sh. The second connection shows that the listener and QP1 go on too. */
TEST(outlives_a_change)
{
	struct rdma_cm_id *listener = listen_on(first_address());

	ack_timeout = CHANGE_ACK_TIMEOUT;
	establish(listener, first_address());
	make_change();
	deliver(&client, &server);
	deliver(&server, &client);
	converse(listener, first_address());
}

/* For the suite to disturb. */
TEST(one_connection)
{
	converse(listen_on(first_address()), first_address());
}
