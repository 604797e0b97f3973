// SPDX-License-Identifier: GPL-2.0
/* Bad packets with valid ICRCs. */
#include <endian.h>
#include <infiniband/tm_types.h>

#include "../random.h"
#include "../fixture/inbox.h"
#include "victim.h"
#include "stream.h"

#define PACKETS_PER_LIFE 12
#define GSI_QPN 1
#define GSI_QKEY 0x80010000
#define MAD_SIZE 256

static int raw;
static uint64_t random_state;

static void send_to(const struct target *victim, const struct packet *packet)
{
	forge(raw, victim->end.peer.gid, victim->end.self.gid, packet);
}

static bool exists(enum transport transport, enum operation operation)
{
	if (transport == UD)
		return operation == SEND_ONLY || operation == SEND_ONLY_IMMEDIATE;
	if (transport == UC)
		return operation <= WRITE_ONLY_IMMEDIATE;
	return operation <= FETCH_ADD || operation == SEND_LAST_INVALIDATE ||
	       operation == SEND_ONLY_INVALIDATE ||
	       (transport == RC && (operation == FLUSH || operation == ATOMIC_WRITE));
}

/* Each of these packets is dropped and counted, and has no other effect. */
static void cut_headers(struct target *victim, struct packet packet)
{
	uint64_t expected = counter(&victim->end, "drop_malformed") + packet.headers;
	struct ibv_wc wc;

	for (packet.size = 0; packet.size < packet.headers; packet.size++)
		send_to(victim, &packet);
	WAIT_UNTIL(counter(&victim->end, "drop_malformed") == expected);
	CHECK(!queue_poll(&victim->end.receives, &wc));
	CHECK(is_zero(victim->end.buffer, 3 * REGION_SIZE));
}

static uint64_t packets_seen(const struct endpoint *end)
{
	return counter(end, "rcvd_pkts") + counter(end, "drop_malformed");
}

/* A shorter SEND can be valid. Any other packet has said how long it is, or needs one before it. */
static void cut_payload(struct target *victim, struct packet packet, bool may_be_taken)
{
	uint64_t expected = packets_seen(&victim->end);

	while (packet.size-- > packet.headers) {
		send_to(victim, &packet);
		expected++;
		/* Lengths that are no multiple of four do not get as far as the QP. */
		if (packet.size % 4)
			continue;
		WAIT_UNTIL(packets_seen(&victim->end) == expected);
		expect_guards_intact(victim);
		CHECK(may_be_taken || is_zero(victim->end.buffer + REGION_SIZE, REGION_SIZE));
		victim_revive(victim);
	}
}

TEST(each_opcode_at_each_truncated_length)
{
	static const enum transport transports[] = { RC, UC, UD, XRC };

	for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
		struct target victim;
		struct packet packet;
		struct fields fields;

		victim_open(&victim, transports[i]);
		raw = forge_open(victim.end.self.gid);
		for (enum operation operation = 0; operation < OPERATIONS; operation++) {
			if (!exists(transports[i], operation))
				continue;
			fields = plausible(&victim, operation);
			CONTEXT("opcode %#x", fields.opcode);
			build(&packet, &fields);
			cut_headers(&victim, packet);
			cut_payload(&victim, packet,
				    operation == SEND_ONLY || operation == SEND_ONLY_IMMEDIATE ||
				    operation == SEND_ONLY_INVALIDATE);
		}
		CONTEXT("a whole packet on %s", transport_names[transports[i]]);
		fields = plausible(&victim, SEND_ONLY);
		build(&packet, &fields);
		send_to(&victim, &packet);
		WAIT_UNTIL(!is_zero(victim.end.buffer + REGION_SIZE, REGION_SIZE));
	}
}

static uint32_t below(uint32_t limit)
{
	return random_below(&random_state, limit);
}

/* Near @usual, near a boundary, or anything. */
static uint64_t odd_value(uint64_t usual)
{
	const uint64_t bases[] = {
		usual, usual, usual + REGION_SIZE, usual + (1 << 23), 0, 1u << 31, 1ull << 32,
		-usual, random_next(&random_state),
	};

	return bases[below(ARRAY_SIZE(bases))] + (below(2) ? below(3) - 1ll : below(600) - 300ll);
}

static void spoil_fields(struct fields *fields, const struct endpoint *bystander)
{
	switch (below(9)) {
	case 0:
		fields->opcode = below(256);
		break;
	case 1:
		fields->psn = odd_value(fields->psn);
		break;
	case 2:
		fields->address = odd_value(fields->address);
		break;
	case 3:
		fields->length = odd_value(fields->length);
		break;
	case 4:
		fields->payload = below(PATH_MTU + 100);
		break;
	case 5:
		fields->rkey = odd_value(fields->rkey);
		fields->qkey = odd_value(fields->qkey);
		break;
	case 6:
		fields->syndrome = below(256);
		fields->srq_number = odd_value(fields->srq_number);
		break;
	case 7:
		fields->address = bystander->self.buffer;
		fields->rkey = bystander->self.rkey;
		break;
	default:
		fields->qpn = 1 << 21 | below(1 << 24);
	}
}

/* Leaves the QP number alone: a packet from the bystander's own peer may rightly break it. */
static void spoil_bytes(struct packet *packet)
{
	size_t at = below(packet->headers + 32);

	if (below(2))
		packet->size = below(2) ? below(packet->size) : below(sizeof(packet->bytes));
	else
		packet->bytes[at >= 5 && at < 8 ? at - 5 : at] ^= 1 << below(8);
}

static void add_tag_headers(struct packet *packet)
{
	struct {
		struct ibv_tmh tmh;
		struct ibv_rvh rvh;
	} headers = {
		{ .opcode = below(5), .tag = htobe64(below(4)) },
		{ .len = htobe32(odd_value(PATH_MTU)) },
	};

	memcpy(packet->bytes + packet->headers, &headers, sizeof(headers));
}

/* So that there is something for forged responses to answer. */
static void post_requests(struct endpoint *end)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_SEND,
	};
	struct ibv_sge sge = { end->self.buffer, 8, end->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED };

	for (int i = 0; i < 2; i++) {
		wr.opcode = opcodes[below(ARRAY_SIZE(opcodes))];
		sge.length = wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || below(2) ? 8 : PATH_MTU + 8;
		endpoint_post(end, &wr);
	}
}

/* Good packets in between take the victim into the middle of messages. Returns the bad ones. */
static unsigned int harass(struct target *victim, const struct endpoint *bystander)
{
	enum operation operation = SEND_ONLY;
	unsigned int spoilt = 0, psn = 0;

	victim_revive(victim);
	if (victim->end.qp->qp_type == IBV_QPT_XRC_SEND || victim->transport <= ON_DEMAND)
		post_requests(&victim->end);
	for (int i = 0; i < PACKETS_PER_LIFE; i++) {
		bool continues = operation == SEND_FIRST || operation == WRITE_FIRST ||
				 operation == RESPONSE_FIRST;
		unsigned int harm = i < 2 ? below(4) : 1 + below(3);
		struct packet packet;
		struct fields fields;

		operation += 1 + below(2);
		if (!continues || !below(4))
			do
				operation = below(OPERATIONS);
			while (!exists(victim->transport == UD || victim->transport == UC ?
				       victim->transport : RC, operation));
		fields = plausible(victim, operation);
		fields.psn += psn;
		if (victim->transport == TAGGED && fields.payload == 8)
			fields.payload = 32;
		if (harm & 1)
			spoil_fields(&fields, bystander);
		build(&packet, &fields);
		if (victim->transport == TAGGED)
			add_tag_headers(&packet);
		if (harm & 2)
			spoil_bytes(&packet);
		send_to(victim, &packet);
		psn += !harm || !below(4);
		spoilt += !!harm;
	}
	expect_guards_intact(victim);
	return spoilt;
}

/* Right in all but its source address. */
static void impersonate_peer(const struct target *bystander)
{
	struct fields fields = plausible(bystander, below(OPERATIONS));
	union ibv_gid stranger = bystander->end.peer.gid;
	struct packet packet;

	fields.psn = query((struct endpoint *)&bystander->end).rq_psn;
	stranger.raw[15] += 2;
	build(&packet, &fields);
	forge(raw, stranger, bystander->end.self.gid, &packet);
}

/* A datagram of the wrong length for the kernel's own QP. */
static void send_bad_mad(const struct target *victim)
{
	struct fields fields = plausible(victim, SEND_ONLY);
	struct packet packet;

	fields.qpn = GSI_QPN;
	fields.qkey = GSI_QKEY;
	fields.payload = 1 + below(MAD_SIZE + 100);
	build(&packet, &fields);
	packet.bytes[packet.headers] = 1; /* The core logs each MAD of another base version. */
	send_to(victim, &packet);
}

TEST(flood_leaves_a_bystander_intact)
{
	static const char *const exercised[] = {
		"drop_malformed", "drop_bad_opcode", "drop_bad_pkey", "drop_bad_qkey",
		"drop_bad_source", "drop_unknown_qp", "drop_qp_state", "drop_stale_response",
		"drop_refused", "duplicate_request", "out_of_seq_request", "rdma_recvs",
	};
	uint64_t before[ARRAY_SIZE(exercised)], bad_icrcs, sent = 0;
	struct target victims[TRANSPORTS + 1], *initiator = &victims[TRANSPORTS];
	struct endpoint *device = &initiator->end;
	struct stream bystander;

	random_state = size_from("SEED");
	stream_open(&bystander, RC, random_state);
	for (int i = 0; i <= TRANSPORTS; i++)
		victim_open(&victims[i], i % TRANSPORTS);
	become_initiator(&initiator->end);
	initiator->transport = XRC;
	raw = forge_open(device->self.gid);
	bad_icrcs = counter(device, "drop_bad_icrc");
	for (size_t i = 0; i < ARRAY_SIZE(exercised); i++)
		before[i] = counter(device, exercised[i]);

	for (unsigned int lap = 0; sent < size_from("FLOOD_PACKETS"); lap++) {
		CONTEXT("after %lu packets", sent);
		if (lap % 8 == 0)
			streams_run(&bystander, 1, 1);
		for (size_t i = 0; i < ARRAY_SIZE(victims); i++)
			sent += harass(&victims[i], &bystander.to.end);
		impersonate_peer(&bystander.to);
		send_bad_mad(&victims[UD]);
	}

	streams_run(&bystander, 1, 2);
	CHECK(!memcmp(bystander.to.end.buffer, bystander.from.buffer, REGION_SIZE));
	CHECK_EQ(counter(device, "drop_bad_icrc"), bad_icrcs);
	printf("%lu spoilt packets; the bystander checked %lu KiB\n", sent, bystander.bytes >> 10);
	for (size_t i = 0; i < ARRAY_SIZE(exercised); i++) {
		CONTEXT("%s", exercised[i]);
		printf("%s: %lu\n", exercised[i], counter(device, exercised[i]) - before[i]);
		CHECK(counter(device, exercised[i]) > before[i]);
	}
}
