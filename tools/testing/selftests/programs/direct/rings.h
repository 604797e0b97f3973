/* SPDX-License-Identifier: GPL-2.0 */
/* The fixture's queues, through the direct verbs. */
#ifndef RINGS_H
#define RINGS_H

#include <infiniband/rxedv.h>

#include "../fixture/raw_pair.h"

struct rxedv_qp rings_of(const struct endpoint *end);
struct rxedv_ring ring_of(const struct queue *queue);

/* A signalled request with the start of the requester's buffer. */
struct rxe_rs_wqe request(uint64_t id, enum ibv_wr_opcode opcode, uint32_t size);
/* Writes it into the requester's ring, and returns the result of submitting it. */
int submit_wqe(struct rxe_rs_wqe wqe);
void offer(const struct rxedv_ring *ring, uint64_t id, struct ibv_mr *mr);
/* Takes the oldest completion from the ring itself. */
struct ibv_wc expect_in_ring(const struct queue *queue, uint64_t id, enum ibv_wc_status status);

#endif
