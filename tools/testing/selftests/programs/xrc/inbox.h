/* SPDX-License-Identifier: GPL-2.0 */
/* XRC on top of the fixture: the requester becomes an initiator, the responder a target. */
#ifndef INBOX_H
#define INBOX_H

#include "../semantics/fixture.h"

#define INBOX_DEPTH 15
#define INBOX_SIZE (1 << 20)

/* An XRC SRQ with a PD, a CQ and a buffer of its own. */
struct inbox {
	struct ibv_pd *pd;
	struct queue queue;
	struct ibv_srq *srq;
	struct ibv_mr *mr;
	uint8_t *buffer;
	uint32_t number;
};

/* With a negative @file, a domain that no other process can open. */
struct ibv_xrcd *open_domain(struct ibv_context *context, int file);
/* These replace the RC QP of an open endpoint. */
void become_initiator(struct endpoint *end);
void become_target(struct endpoint *end, struct ibv_xrcd *domain);
/* Connects the fixture's pair as initiator and target, and returns the target's domain. */
struct ibv_xrcd *connect_xrc_pair(void);

void inbox_open(struct inbox *inbox, struct ibv_xrcd *domain);
void inbox_offer(struct inbox *inbox, uint64_t id, uint32_t offset, uint32_t size);

/* Like prepare(), towards the start of the inbox's buffer. */
void prepare_for(struct work *work, const struct inbox *inbox, uint64_t id,
		 enum ibv_wr_opcode opcode, uint32_t size);
void post_to(const struct inbox *inbox, uint64_t id, enum ibv_wr_opcode opcode, uint32_t size);

#endif
