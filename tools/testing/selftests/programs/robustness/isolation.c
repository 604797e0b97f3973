// SPDX-License-Identifier: GPL-2.0
/* A packet reaches only the memory that its QP, its key and its namespace entitle it to. */
#include <fcntl.h>
#include <sched.h>

#include "victim.h"

static const struct {
	enum operation operation;
	int right;
} accesses[] = {
	{ WRITE_ONLY, IBV_ACCESS_REMOTE_WRITE },
	{ WRITE_ONLY_IMMEDIATE, IBV_ACCESS_REMOTE_WRITE },
	{ ATOMIC_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ READ_REQUEST, IBV_ACCESS_REMOTE_READ },
	{ COMPARE_SWAP, IBV_ACCESS_REMOTE_ATOMIC },
	{ FETCH_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

static struct target victim;
static struct endpoint *const end = &victim.end;
static int raw;

static void open_victim(enum transport transport)
{
	victim_open(&victim, transport);
	raw = forge_open(end->self.gid);
}

static void send_fields(int socket, const struct fields *fields)
{
	struct packet packet;

	build(&packet, fields);
	forge(socket, end->peer.gid, end->self.gid, &packet);
}

/* The answer is a NAK, which has no room for data. */
static void expect_denial(const struct fields *fields)
{
	enum { NAK_SIZE = BTH_SIZE + 4 + 4 };
	uint64_t expected = counter(end, "sent_bytes") + NAK_SIZE;

	send_fields(raw, fields);
	expect_state(end, IBV_QPS_ERR);
	WAIT_UNTIL(counter(end, "sent_bytes") >= expected);
	CHECK_EQ(counter(end, "sent_bytes"), expected);
	CHECK(is_zero(end->buffer, 3 * REGION_SIZE));
	victim_revive(&victim);
}

static void expect_consent(const struct fields *fields)
{
	send_fields(raw, fields);
	WAIT_UNTIL(query(end).rq_psn != fields->psn);
	CHECK_EQ(query(end).qp_state, IBV_QPS_RTS);
	victim_revive(&victim);
	/* The core shows the same counters for a whole tick, and the next denial counts from them. */
	usleep(20000);
}

TEST(each_access_needs_its_own_right)
{
	open_victim(RC);
	for (size_t i = 0; i < ARRAY_SIZE(accesses); i++) {
		int right = accesses[i].right;
		struct fields fields;

		CONTEXT("operation %#x", accesses[i].operation);
		for (int lacking = 0; lacking < 3; lacking++) {
			int region = lacking == 1 ? REMOTE_ACCESS & ~right : right;

			end->settings.access = lacking == 2 ? REMOTE_ACCESS & ~right : right;
			register_part(end, REGION_SIZE, REGION_SIZE, IBV_ACCESS_LOCAL_WRITE | region);
			victim_revive(&victim);
			fields = plausible(&victim, accesses[i].operation);
			(lacking ? expect_denial : expect_consent)(&fields);
		}
	}
}

TEST(ranges_that_leave_the_region_are_denied)
{
	for (enum transport transport = RC; transport <= ON_DEMAND; transport++) {
		uint64_t start;

		open_victim(transport);
		start = end->self.buffer;
		for (size_t i = 0; i < ARRAY_SIZE(accesses); i++) {
			const uint64_t addresses[] = {
				start - 8, start + REGION_SIZE, start + (1ull << 32),
				start + (1ull << 63), 0, -8ull, 0xffff888000000000,
			};
			struct fields fields = plausible(&victim, accesses[i].operation);

			for (size_t j = 0; j < ARRAY_SIZE(addresses); j++) {
				fields.address = addresses[j];
				CONTEXT("opcode %#x at %#lx", fields.opcode, fields.address);
				expect_denial(&fields);
			}
			fields.address = start + REGION_SIZE - 8;
			expect_consent(&fields);
		}
		for (int write = 0; write < 2; write++) {
			/* Too long, or so that the end wraps round into the region. */
			const struct { uint64_t address; uint32_t length; } ranges[] = {
				{ start, REGION_SIZE + 1 }, { start + 1, REGION_SIZE }, { start, 1u << 31 },
				{ start, ~0u }, { start + 4096, -4096u }, { -4096ull, 8192 },
			};
			struct fields fields = plausible(&victim, write ? WRITE_FIRST : READ_REQUEST);

			for (size_t j = 0; j < ARRAY_SIZE(ranges); j++) {
				fields.address = ranges[j].address;
				fields.length = ranges[j].length;
				CONTEXT("opcode %#x, range %zu", fields.opcode, j);
				expect_denial(&fields);
			}
		}
	}
}

/* So many make the table of keys grow, and share its buckets. */
TEST(each_of_many_keys_works_exactly_while_it_is_registered)
{
	struct ibv_mr *regions[200];
	uint32_t keys[ARRAY_SIZE(regions)];
	struct fields fields;

	open_victim(RC);
	fields = plausible(&victim, WRITE_ONLY);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		CHECK(regions[i] = ibv_reg_mr(end->pd, end->mr->addr, 8, FULL_ACCESS));
		keys[i] = regions[i]->rkey;
	}
	for (size_t i = 0; i < ARRAY_SIZE(regions); i += 3)
		CHECK_EQ(ibv_dereg_mr(regions[i]), 0);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		CONTEXT("region %zu", i);
		fields.rkey = keys[i];
		(i % 3 ? expect_consent : expect_denial)(&fields);
	}
}

TEST(only_the_exact_key_of_the_own_pd_works)
{
	struct ibv_mr *foreign, *stale;
	struct fields fields;

	open_victim(RC);
	fields = plausible(&victim, WRITE_ONLY);
	CHECK(foreign = ibv_reg_mr(ibv_alloc_pd(end->context), end->mr->addr, 8, FULL_ACCESS));
	CHECK(stale = ibv_reg_mr(end->pd, end->mr->addr, 8, FULL_ACCESS));
	fields.rkey = stale->rkey;
	expect_consent(&fields);
	CHECK_EQ(ibv_dereg_mr(stale), 0);
	CHECK(ibv_reg_mr(end->pd, end->mr->addr, 8, FULL_ACCESS));
	expect_denial(&fields);
	fields.rkey = foreign->rkey;
	expect_denial(&fields);
	for (uint32_t guess = 1; guess < 256; guess++) {
		CONTEXT("guess %u", guess);
		fields.rkey = end->self.rkey ^ guess;
		expect_denial(&fields);
	}
}

/* The script has made a namespace "twin", whose device "twin" has the victim's address. */
TEST(another_namespace_cannot_reach_the_qp)
{
	struct endpoint twin = { .site.device = "twin" };
	struct fields fields;

	open_victim(RC);
	fields = plausible(&victim, WRITE_ONLY);
	CHECK(!setns(open("/run/netns/twin", O_RDONLY), CLONE_NEWNET));
	send_fields(forge_open(end->self.gid), &fields);
	WAIT_UNTIL(counter(&twin, "drop_unknown_qp") == 1);
	CHECK(is_zero(end->buffer, 3 * REGION_SIZE));
	expect_consent(&fields);
}
