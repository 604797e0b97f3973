// SPDX-License-Identifier: GPL-2.0
#include "victim.h"

void victim_open(struct target *victim, enum transport transport)
{
	struct endpoint *end = &victim->end, peer;

	settings.buffer_size = 3 * REGION_SIZE;
	settings.mtu = IBV_MTU_256;
	settings.depth = 16;
	endpoint_open(&peer, sites[0], &settings);
	target_open(victim, sites[1], transport);
	end->settings.timeout = 0;
	end->peer = (struct address){ peer.self.gid, .qpn = SILENT_QPN, .psn = end->self.psn };
	endpoint_close(&peer);
	register_part(end, REGION_SIZE, REGION_SIZE,
		      FULL_ACCESS | (transport == ON_DEMAND ? IBV_ACCESS_ON_DEMAND : 0));
	victim_revive(victim);
}

void victim_revive(struct target *victim)
{
	connect_anew(&victim->end, victim->end.peer);
	memset(victim->end.buffer + REGION_SIZE, 0, REGION_SIZE);
	for (int id = 0; id < 3 && victim->end.qp->qp_type != IBV_QPT_XRC_SEND; id++) {
		int error = target_offer(victim, id, 0, id == 2 ? REGION_SIZE : 2 * PATH_MTU);

		/* An SRQ keeps what was not used. */
		CHECK(!error || (victim->srq && error == ENOMEM));
	}
}

void expect_guards_intact(const struct target *victim)
{
	CHECK(is_zero(victim->end.buffer, REGION_SIZE));
	CHECK(is_zero(victim->end.buffer + 2 * REGION_SIZE, REGION_SIZE));
}

struct fields plausible(const struct target *victim, enum operation operation)
{
	static const uint8_t services[TRANSPORTS] = {
		[UC] = SERVICE_UC, [UD] = SERVICE_UD, [XRC] = SERVICE_XRC,
	};
	bool full = ONE_OF(operation, SEND_FIRST, SEND_MIDDLE, WRITE_FIRST, WRITE_MIDDLE,
			   RESPONSE_FIRST, RESPONSE_MIDDLE);
	bool empty = ONE_OF(operation, READ_REQUEST, ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, COMPARE_SWAP,
			    FETCH_ADD, FLUSH);

	return (struct fields){
		.opcode = services[victim->transport] | operation,
		.qpn = victim->end.self.qpn,
		.psn = victim->end.peer.psn,
		.qkey = QKEY,
		.srq_number = victim->srq_number,
		.address = victim->end.self.buffer,
		.rkey = victim->end.self.rkey,
		.length = full ? PATH_MTU + 8 : 8,
		.payload = full ? PATH_MTU : empty ? 0 : 8,
	};
}
