// SPDX-License-Identifier: GPL-2.0
/* Faults on the wire. Each hits one packet in the middle of a batch, on each transport. */
#include "rules.h"

#define MESSAGE (8 * 1024)
#define ECN_CE 3

static const enum ibv_qp_type transports[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD };

struct fault {
	const char *action;
	/* What the responder counts on RC and XRC. */
	const char *counter;
	/* How five datagrams arrive if it hits the third. */
	const char *order;
	bool spares_uc;
};

static uint32_t first_psn(enum ibv_qp_type type)
{
	return type << 16;
}

static void expect_message(uint32_t size)
{
	CHECK_EQ(expect_completion(target.receives, 7, IBV_WC_SUCCESS).byte_len, size);
	CHECK(!memcmp(target.buffer, requester.buffer, size));
}

static void hit_connection(const struct fault *fault, bool reliable)
{
	uint64_t before = counter(&responder, fault->counter);

	offer(7, MESSAGE);
	request(1, IBV_WR_SEND, MESSAGE);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	if (reliable || fault->spares_uc) {
		expect_message(MESSAGE);
		WAIT_UNTIL(counter(&responder, fault->counter) > before);
		return;
	}
	/* UC loses the message, and keeps the receive for the next one. */
	request(2, IBV_WR_SEND, 100);
	expect_message(100);
}

static void hit_each_transport(struct fault fault)
{
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
		rule("%s opcode=send psn=%u nth=1", fault.action, first_psn(transports[i]) + 2);
	run_under_rules();
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
		CONTEXT("%s on QP type %d", fault.action, transports[i]);
		settings.psn = first_psn(transports[i]);
		connect_as(transports[i]);
		if (transports[i] != IBV_QPT_UD)
			hit_connection(&fault, transports[i] != IBV_QPT_UC);
	}
	send_datagrams(5);
	expect_datagrams(fault.order);
}

TEST(wire_drop)
{
	hit_each_transport((struct fault){ "drop", "out_of_seq_request", "1245", false });
}

TEST(wire_drop_incoming)
{
	hit_each_transport((struct fault){ "drop-incoming", "out_of_seq_request", "1245", false });
}

TEST(wire_delay)
{
	hit_each_transport((struct fault){ "delay=300ms", "out_of_seq_request", "12453", false });
}

TEST(wire_duplicate)
{
	hit_each_transport((struct fault){ "duplicate", "duplicate_request", "123345", false });
}

TEST(wire_reorder)
{
	hit_each_transport((struct fault){ "reorder=" FOR_GOOD, "out_of_seq_request", "12435", false });
}

TEST(wire_corrupt)
{
	hit_each_transport((struct fault){ "corrupt", "drop_bad_icrc", "1245", false });
}

static int ecn_of(const uint8_t *grh)
{
	return (is_ipv4(requester.self.gid) ? grh[21] : grh[1] >> 4) & ECN_CE;
}

TEST(wire_mark_ce)
{
	hit_each_transport((struct fault){ "mark-ce", "np_ecn_marked_roce_packets", "12345", true });
	for (int place = 0; place < 5; place++)
		CHECK_EQ(ecn_of(datagram_in(place)) == ECN_CE, place == 2);
}

TEST(wire_mark_is_answered_by_a_cnp_that_can_be_lost)
{
	rule("mark-ce opcode=write");
	INJECT("drop opcode=cnp nth=1");
	connect_as(IBV_QPT_RC);
	for (int id = 0; id < 2; id++) {
		uint64_t sent = counter(&responder, "np_cnp_sent");
		uint64_t handled = counter(&requester, "rp_cnp_handled");

		request(id, IBV_WR_RDMA_WRITE, 64);
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
		WAIT_UNTIL(counter(&responder, "np_cnp_sent") == sent + 1);
		WAIT_UNTIL(counter(&requester, "rp_cnp_handled") == handled + id);
	}
}

TEST(wire_held_packet_leaves_after_its_time)
{
	rule("delay=100ms wr_id=1");
	INJECT("reorder=100ms wr_id=2");
	connect_as(IBV_QPT_UC);
	for (int id = 1; id <= 2; id++) {
		double start = now();

		offer(7, 64);
		request(id, IBV_WR_SEND, 64);
		expect_message(64);
		CHECK(now() - start >= 0.1);
	}
}

/* The request is sent again, and is executed once. */
static void lose_responses(enum ibv_qp_type type)
{
	uint64_t *word, duplicates;

	connect_as(type);
	duplicates = counter(&responder, "duplicate_request");
	offer(7, 64);
	offer(8, 64);
	request(1, IBV_WR_SEND, 64);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_message(64);
	CHECK(counter(&responder, "duplicate_request") > duplicates);
	CHECK(!queue_poll(target.receives, &(struct ibv_wc){}));

	word = (uint64_t *)target.buffer;
	*word = 41;
	request(2, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK(*word == 42 && *(uint64_t *)requester.buffer == 41);

	memset(target.buffer, 0x5a, MESSAGE);
	request(3, IBV_WR_RDMA_READ, MESSAGE);
	expect_completion(&requester.sends, 3, IBV_WC_SUCCESS);
	CHECK(!memcmp(requester.buffer, target.buffer, MESSAGE));
}

TEST(wire_lost_responses)
{
	for (int i = 0; i < 2; i++) {
		uint32_t psn = first_psn(transports[i]);

		rule("drop opcode=ack psn=%u nth=1", psn);
		rule("drop-incoming opcode=atomic-ack psn=%u nth=1", psn + 1);
		rule("corrupt opcode=read-response psn=%u nth=1", psn + 5);
	}
	run_under_rules();
	settings.timeout = 15;
	for (int i = 0; i < 2; i++) {
		CONTEXT("QP type %d", transports[i]);
		settings.psn = first_psn(transports[i]);
		lose_responses(transports[i]);
	}
}

TEST(wire_that_loses_everything_exhausts_the_retries)
{
	INJECT("drop");
	settings.timeout = 8;
	connect_as(IBV_QPT_RC);
	request(1, IBV_WR_RDMA_WRITE, 64);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	expect_state(&requester, IBV_QPS_ERR);
	CHECK_EQ(query(&responder).qp_state, IBV_QPS_RTS);
	CHECK(is_zero(target.buffer, 64));
}
