// SPDX-License-Identifier: GPL-2.0
#include "rings.h"

struct rxedv_qp rings_of(const struct endpoint *end)
{
	struct rxedv_qp rings;

	CHECK_EQ(rxedv_query_qp(end->qp, &rings, sizeof(rings)), 0);
	return rings;
}

struct rxedv_ring ring_of(const struct queue *queue)
{
	struct rxedv_ring ring;

	CHECK_EQ(rxedv_query_cq(queue->cq, &ring), 0);
	return ring;
}

struct rxe_rs_wqe request(uint64_t id, enum ibv_wr_opcode opcode, uint32_t size)
{
	return (struct rxe_rs_wqe){
		.wr_id = id,
		.opcode = opcode,
		.flags = IBV_SEND_SIGNALED,
		.count = 1,
		.wr.rdma = { responder.self.buffer, responder.self.rkey },
		.data.sge = { requester.self.buffer, size, requester.mr->lkey },
	};
}

int submit_wqe(struct rxe_rs_wqe wqe)
{
	struct rxedv_ring sq = rings_of(&requester).sq;

	memcpy(rxedv_slot(&sq, *sq.producer), &wqe, sizeof(wqe));
	return rxedv_submit(requester.qp, 1);
}

void offer(const struct rxedv_ring *ring, uint64_t id, struct ibv_mr *mr)
{
	CHECK(rxedv_room(ring));
	*(struct rxedv_recv_wqe *)rxedv_slot(ring, *ring->producer) = (struct rxedv_recv_wqe){
		.wr_id = id, .num_sge = 1, .sge = { (uintptr_t)mr->addr, mr->length, mr->lkey },
	};
	rxedv_produce(ring, 1);
}

struct ibv_wc expect_in_ring(const struct queue *queue, uint64_t id, enum ibv_wc_status status)
{
	struct rxedv_ring ring = ring_of(queue);
	struct ibv_wc wc;

	WAIT_UNTIL(rxedv_filled(&ring));
	wc = *(struct ibv_wc *)rxedv_slot(&ring, *ring.consumer);
	rxedv_consume(&ring, 1);
	CHECK_EQ(wc.status, status);
	CHECK_EQ(wc.wr_id, id);
	return wc;
}
