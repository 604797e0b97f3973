// SPDX-License-Identifier: GPL-2.0
/* On a link that loses nothing, every message arrives once and in order, on any transport. */
#include <arpa/inet.h>
#include <sched.h>

#include "../fixture/fixture.h"

#define OUTSTANDING 128

static void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK_EQ(sched_setaffinity(0, sizeof(set), &set), 0);
}

/* Sends numbered messages as fast as they complete. Every @per_cpu posts, it changes its CPU. */
static void deliver(enum ibv_qp_type type, uint32_t count, uint32_t size, uint32_t per_cpu)
{
	uint32_t posted = 0, sent = 0, received = 0, cpus = sysconf(_SC_NPROCESSORS_ONLN);
	uint64_t out_of_sequence;

	settings.type = type;
	settings.depth = settings.cq_size = count;
	connect_pair();
	out_of_sequence = counter(&responder, "out_of_seq_request");
	for (uint32_t i = 0; i < count; i++)
		post_receive(&responder, i, GRH_SIZE + size);
	for (double deadline = now() + PATIENCE_SECONDS; received < count;) {
		struct ibv_wc wc;
		struct work work;

		if (posted < count && posted - sent < OUTSTANDING) {
			if (posted % per_cpu == 0)
				run_on(posted / per_cpu % cpus);
			prepare(&work, posted, IBV_WR_SEND_WITH_IMM, size);
			work.wr.imm_data = posted++;
			submit(&work);
		}
		if (queue_poll(&requester.sends, &wc)) {
			CHECK_EQ(wc.status, IBV_WC_SUCCESS);
			sent++;
		}
		if (queue_poll(&responder.receives, &wc)) {
			CHECK_EQ(wc.status, IBV_WC_SUCCESS);
			CHECK_EQ(wc.imm_data, received++);
			deadline = now() + PATIENCE_SECONDS;
		}
		if (now() > deadline)
			FAIL("%u were sent, and only %u received", sent, received);
	}
	CHECK_EQ(counter(&responder, "out_of_seq_request"), out_of_sequence);
	close_pair();
}

TEST(flood_of_long_uc_messages)
{
	deliver(IBV_QPT_UC, 3000 / atoi(getenv("RXE_SLOWDOWN")), 65536, -1);
}

/* One list of requests, so that they leave faster than the member takes them. */
TEST(flood_of_multicast_datagrams)
{
	static struct work works[6000];
	const uint32_t count = sizeof(works) / sizeof(*works), size = 1024;
	union ibv_gid group;

	settings.depth = settings.cq_size = count;
	group = connect_to_group();
	CHECK_EQ(ibv_attach_mcast(responder.qp, &group, 0), 0);
	for (uint32_t i = 0; i < count; i++) {
		post_receive(&responder, i, GRH_SIZE + size);
		prepare(&works[i], i, IBV_WR_SEND, size);
		works[i].wr.next = i + 1 < count ? &works[i + 1].wr : NULL;
	}
	submit(works);
	for (uint32_t i = 0; i < count; i++) {
		expect_completion(&requester.sends, i, IBV_WC_SUCCESS);
		expect_completion(&responder.receives, i, IBV_WC_SUCCESS);
	}
}

/* The message waits in the interface's queue for five times as long as all retries take. */
TEST(own_queue_spends_no_retry)
{
	settings.timeout = 10;
	settings.buffer_size = 65536;
	connect_pair();
	post(1, IBV_WR_RDMA_WRITE, settings.buffer_size);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK(!memcmp(responder.buffer, requester.buffer, settings.buffer_size));
}

TEST(uc_messages)
{
	deliver(IBV_QPT_UC, 40, 65536, -1);
}

TEST(ud_messages)
{
	deliver(IBV_QPT_UD, 2000, 1024, -1);
}

TEST(short_ud_messages)
{
	deliver(IBV_QPT_UD, 4000, 8, -1);
}

TEST(rc_messages)
{
	deliver(IBV_QPT_RC, 3000, 512, -1);
}

TEST(posts_from_changing_cpus)
{
	deliver(IBV_QPT_UC, 1000, 512, 20);
	deliver(IBV_QPT_UC, 100, 65536, 3);
}

/* The responder's READ responses and its own WRITEs share a socket, and neither waits for ever. */
TEST(both_halves_share_a_slow_link)
{
	struct endpoint other;
	struct ibv_wc wc;

	connect_pair();
	other = requester;
	requester = responder;
	responder = other;
	for (int i = 0; i < 32; i++)
		post(i, IBV_WR_RDMA_WRITE, settings.buffer_size);
	other = requester;
	requester = responder;
	responder = other;
	post(99, IBV_WR_RDMA_READ, settings.buffer_size);
	expect_completion(&requester.sends, 99, IBV_WC_SUCCESS);
	for (int done = 0; queue_poll(&responder.sends, &wc); done++)
		CHECK(done < 16);
}

/* The kernel holds datagrams while it asks for a neighbour's address, for seconds if it is gone. */
TEST(silent_neighbour_delays_no_other)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh.hop_limit = HOP_LIMIT };
	struct ibv_ah *silent;
	struct work work;

	settings.type = IBV_QPT_UD;
	connect_pair();
	path.grh.sgid_index = requester.site.gid_index;
	inet_pton(AF_INET6, "::ffff:10.0.0.77", &path.grh.dgid);
	CHECK_EQ(system("ip neighbour add 10.0.0.77 lladdr 2:0:0:0:0:77 dev veth0"), 0);
	CHECK(silent = ibv_create_ah(requester.pd, &path));
	CHECK_EQ(system("ip neighbour delete 10.0.0.77 dev veth0 &&"
			"sysctl -qw net.ipv4.neigh.veth0.mcast_solicit=10000"), 0);
	for (int i = 0; i < 200; i++) {
		prepare(&work, i, IBV_WR_SEND, 1024);
		work.wr.wr.ud.ah = silent;
		submit(&work);
		expect_completion(&requester.sends, i, IBV_WC_SUCCESS);
	}
	expect_working_pair();
}
