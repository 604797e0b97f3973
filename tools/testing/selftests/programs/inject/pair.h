/* SPDX-License-Identifier: GPL-2.0 */
/* The fixture's pair on any transport, and traffic that shows what has happened to each packet. */
#ifndef PAIR_H
#define PAIR_H

#include "../fixture/inbox.h"

/* The responder's memory and receives: its own, or on XRC those of an SRQ. */
struct target {
	uint8_t *buffer;
	struct queue *receives;
};

extern struct target target;

/* Opens a new pair. IBV_QPT_XRC_SEND stands for XRC. */
void connect_as(enum ibv_qp_type type);
/* Like prepare(), post() and post_receive(), for a pair from connect_as(). */
void aim(struct work *work, uint64_t id, enum ibv_wr_opcode opcode, uint32_t size);
void request(uint64_t id, enum ibv_wr_opcode opcode, uint32_t size);
void offer(uint64_t id, uint32_t size);

/* On UD, posts datagrams with the wr_ids 1 to @count as one list, and receives for twice as many. */
void send_datagrams(int count);
/* They arrive in this @order, which has a digit for each, and no others do. */
void expect_datagrams(const char *order);
/* The GRH and the payload of the datagram that arrived in that @place, from 0. */
uint8_t *datagram_in(int place);

/* Gives the responder of an open pair a QP on a new SRQ. */
struct ibv_srq *share_receives(void);
void expect_no_event(struct endpoint *end);

#endif
