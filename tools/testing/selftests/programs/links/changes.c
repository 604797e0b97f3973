// SPDX-License-Identifier: GPL-2.0
/* QPs and address handles outlive a change to the responder's interface. */
#include <pthread.h>

#include "../fixture/change.h"
#include "../fixture/fixture.h"

#define SIZE 20000

static void swap_ends(void)
{
	struct endpoint first = requester;

	requester = responder;
	responder = first;
}

/* The changed end speaks last, since its packets would correct the other's neighbour entry. */
static void expect_both_directions(void)
{
	expect_working_pair();
	swap_ends();
	expect_working_pair();
	swap_ends();
}

TEST(idle_qps)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct endpoint pairs[ARRAY_SIZE(types)][2];

	settings.timeout = CHANGE_ACK_TIMEOUT;
	settings.buffer_size = SIZE;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		settings.type = types[i];
		connect_pair();
		expect_both_directions();
		pairs[i][0] = requester;
		pairs[i][1] = responder;
	}
	make_change();
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		CONTEXT("QP type %d", types[i]);
		settings.type = types[i];
		requester = pairs[i][0];
		responder = pairs[i][1];
		expect_both_directions();
	}
}

/* Data makes a round trip: it is written, cleared here, and read back. */
static void write_and_read(uint8_t value)
{
	memset(requester.buffer, value, SIZE);
	post(1, IBV_WR_RDMA_WRITE, SIZE);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	memset(requester.buffer, ~value, SIZE);
	post(2, IBV_WR_RDMA_READ, SIZE);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK(requester.buffer[0] == value && !memcmp(requester.buffer, requester.buffer + 1, SIZE - 1));
}

static void *change(void *unused)
{
	make_change();
	return unused;
}

TEST(busy_qp)
{
	pthread_t changer;
	uint8_t value = 0;

	settings.timeout = CHANGE_ACK_TIMEOUT;
	settings.buffer_size = SIZE;
	connect_pair();
	CHECK_EQ(pthread_create(&changer, NULL, change, NULL), 0);
	while (pthread_tryjoin_np(changer, NULL) == EBUSY)
		write_and_read(++value);
	write_and_read(++value);
	expect_both_directions();
}

/* The suite's change replaces the address by another. The QP must not send from either. */
TEST(address_is_gone)
{
	uint64_t sent, errors;

	settings.timeout = 10;
	connect_pair();
	make_change();
	swap_ends();
	sent = counter(&requester, "sent_pkts");
	errors = counter(&requester, "send_err");
	post(1, IBV_WR_RDMA_WRITE, 8);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(counter(&requester, "sent_pkts"), sent);
	CHECK(counter(&requester, "send_err") > errors);
}

TEST(working_pair)
{
	settings.timeout = 14;
	connect_pair();
	expect_both_directions();
}
