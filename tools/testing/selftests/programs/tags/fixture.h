/* SPDX-License-Identifier: GPL-2.0 */
/* A responder on a tag-matching SRQ, and the vocabulary of its tests. */
#ifndef TAGS_FIXTURE_H
#define TAGS_FIXTURE_H

#include "../fixture/fixture.h"
#include "../tagged.h"

#define EXACT (~0ull)
#define CONTEXT_WORD 0xc0ffee
#define HEADERS (sizeof(struct ibv_tmh) + sizeof(struct ibv_rvh))
/* Receive n has the responder's buffer from n * SLOT on. */
#define SLOT 8192
/* Where a rendezvous' data starts in the requester's buffer. */
#define DATA 4096
#define WHOLE (IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID)
/* 134 ms, for tests that also run under loss: a QP's first loss may cost it an ACK timeout. */
#define LOSSY_TIMEOUT 15

extern struct ibv_srq *srq;
/* Of the SRQ's PD, which is not the QP's. */
extern struct ibv_mr *srq_mr;

void connect_tagged(uint32_t tags);

struct operation {
	struct ibv_ops_wr wr;
	struct ibv_sge sge;
};

/* An unsignalled addition, whose ids are both @id. */
void prepare_add(struct operation *add, uint64_t id, uint64_t tag, uint64_t mask, uint32_t size);
int operate(struct ibv_ops_wr *wr);
/* Returns the handle. */
uint32_t add(uint64_t id, uint64_t tag, uint64_t mask, uint32_t size);
/* These two wait for their completion. */
void delete(uint32_t handle, enum ibv_wc_status status);
void report_handled(uint32_t count, unsigned int flags);
/* Posts an ordinary receive. */
void offer(uint64_t id);
/* Checks that the list has room for exactly @count more. */
void expect_room(uint32_t count);

/* Sends @size bytes that start with the headers; a rendezvous offers @length bytes of data. */
void send_tagged(uint8_t opcode, uint64_t tag, uint32_t size, uint32_t length,
		 enum ibv_wc_status status);
void send_eager(uint64_t tag, uint32_t payload);
void send_rendezvous(uint64_t tag, uint32_t length);

/* Takes the next completion of the SRQ. @tag counts only with IBV_WC_TM_MATCH. Returns the length. */
uint32_t expect(uint64_t id, enum ibv_wc_status status, enum ibv_wc_opcode opcode,
		unsigned int flags, uint64_t tag);
void expect_eager(uint64_t id, uint64_t tag, uint32_t payload, unsigned int more_flags);
void expect_unexpected(uint64_t id, uint32_t size, unsigned int flags);
bool slot_holds(uint64_t id, size_t from, size_t size);

#endif
