// SPDX-License-Identifier: GPL-2.0
/* Requests that a program writes into the rings itself. */
#include "../random.h"
#include "../fixture/inbox.h"
#include "rings.h"

static void run(struct rxe_rs_wqe wqe, enum ibv_wc_opcode opcode)
{
	CHECK_EQ(submit_wqe(wqe), 0);
	CHECK_EQ(expect_in_ring(&requester.sends, wqe.wr_id, IBV_WC_SUCCESS).opcode, opcode);
}

TEST(a_common_request_takes_one_cache_line)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 100, 20, 1, 1, 16 } };
	struct {
		struct rxedv_qp rings;
		uint64_t of_a_later_version;
	} larger = { .of_a_later_version = 1 };
	struct rxedv_ring rings[3];

	open_pair();
	CHECK_EQ(rxedv_version(requester.context), RXEDV_VERSION);
	attr.send_cq = attr.recv_cq = requester.sends.cq;
	CHECK(requester.qp = ibv_create_qp(requester.pd, &attr));
	CHECK_EQ(rxedv_query_qp(requester.qp, &larger.rings, sizeof(larger.rings) - 1), EINVAL);
	CHECK_EQ(rxedv_query_qp(requester.qp, &larger.rings, sizeof(larger)), 0);
	CHECK_EQ(larger.of_a_later_version, 0);
	rings[0] = larger.rings.sq;
	rings[1] = larger.rings.rq;
	rings[2] = ring_of(&requester.sends);
	for (int i = 0; i < 3; i++) {
		CHECK(rings[i].slot_size == 64 && (uintptr_t)rings[i].slots % 64 == 0);
		CHECK((uintptr_t)rings[i].producer / 64 != (uintptr_t)rings[i].consumer / 64);
		CHECK_EQ(rings[i].slot_count, ((int[]){ 128, 32, 256 })[i]);
		CHECK_EQ(rxedv_room(&rings[i]), rings[i].slot_count - 1);
	}
}

TEST(rc_takes_each_operation)
{
	uint64_t *word, *fetched;
	struct rxe_rs_wqe wqe;
	struct rxedv_ring rq;
	struct ibv_wc wc;

	connect_pair();
	rq = rings_of(&responder).rq;
	word = (uint64_t *)responder.buffer;
	fetched = (uint64_t *)requester.buffer;
	run(request(1, IBV_WR_RDMA_WRITE, 5000), IBV_WC_RDMA_WRITE);
	CHECK(!memcmp(responder.buffer, requester.buffer, 5000));
	random_fill(2, responder.buffer, 5000);
	run(request(2, IBV_WR_RDMA_READ, 5000), IBV_WC_RDMA_READ);
	CHECK(!memcmp(responder.buffer, requester.buffer, 5000));

	offer(&rq, 30, responder.mr);
	wqe = request(3, IBV_WR_SEND_WITH_IMM, 0);
	wqe.flags |= IBV_SEND_INLINE;
	wqe.count = 16;
	wqe.ex.imm_data = htonl(77);
	memcpy(wqe.data.inline_data, "sixteen bytes...", 16);
	run(wqe, IBV_WC_SEND);
	wc = expect_in_ring(&responder.receives, 30, IBV_WC_SUCCESS);
	CHECK(wc.byte_len == 16 && wc.imm_data == htonl(77));
	CHECK(!memcmp(responder.buffer, "sixteen bytes...", 16));

	*word = 41;
	wqe = request(4, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
	wqe.wr.atomic.compare_add = 41;
	wqe.wr.atomic.swap = 7;
	wqe.wr.atomic.rkey = responder.self.rkey;
	run(wqe, IBV_WC_COMP_SWAP);
	CHECK(*fetched == 41 && *word == 7);
}

TEST(ud_names_an_address_handle)
{
	struct rxe_rs_wqe wqe;
	struct rxedv_ring rq;

	settings.type = IBV_QPT_UD;
	connect_pair();
	rq = rings_of(&responder).rq;
	CHECK_EQ(rings_of(&requester).max_message, 4096);
	wqe = request(1, IBV_WR_SEND, 4096);
	wqe.wr.ud.remote_qpn = responder.self.qpn;
	wqe.wr.ud.remote_qkey = QKEY;
	CHECK_EQ(rxedv_query_ah(requester.ah, &wqe.wr.ud.ah_num), 0);
	offer(&rq, 10, responder.mr);
	run(wqe, IBV_WC_SEND);
	CHECK_EQ(expect_in_ring(&responder.receives, 10, IBV_WC_SUCCESS).byte_len, GRH_SIZE + 4096);
	CHECK(!memcmp(responder.buffer + GRH_SIZE, requester.buffer, 4096));

	wqe.data.sge.length++;
	CHECK_EQ(submit_wqe(wqe), EMSGSIZE);
	wqe.data.sge.length--;
	wqe.wr.ud.ah_num = 0;
	CHECK_EQ(submit_wqe(wqe), 0);
	expect_in_ring(&requester.sends, 1, IBV_WC_LOC_QP_OP_ERR);
}

TEST(xrc_names_a_remote_srq)
{
	struct ibv_xrcd *domain = connect_xrc_pair();
	struct rxedv_qp target = rings_of(&responder);
	struct inbox inboxes[2];

	CHECK(!target.sq.slots && !target.rq.slots && !rxedv_room(&target.rq));
	for (int i = 0; i < 2; i++) {
		struct rxe_rs_wqe wqe = request(1, IBV_WR_SEND, 3000 + i);
		struct rxedv_ring ring;

		inbox_open(&inboxes[i], domain);
		CHECK_EQ(rxedv_query_srq(inboxes[i].srq, &ring), 0);
		offer(&ring, i, inboxes[i].mr);
		wqe.wr.xrc.remote_srqn = inboxes[i].number;
		run(wqe, IBV_WC_SEND);
		CHECK_EQ(expect_in_ring(&inboxes[i].queue, i, IBV_WC_SUCCESS).byte_len, 3000 + i);
		CHECK(!memcmp(inboxes[i].buffer, requester.buffer, 3000 + i));
	}
}

TEST(a_work_queue_has_a_ring_too)
{
	struct ibv_wq_init_attr attr = { .max_wr = 4, .max_sge = 1 };
	struct ibv_wq_attr change = { .attr_mask = IBV_WQ_ATTR_STATE };
	struct rxedv_ring ring;
	struct ibv_wq *wq;

	open_pair();
	attr.pd = responder.pd;
	attr.cq = responder.receives.cq;
	CHECK(wq = ibv_create_wq(responder.context, &attr));
	CHECK_EQ(rxedv_query_wq(wq, &ring), 0);
	offer(&ring, 5, responder.mr);
	while (change.wq_state++ != IBV_WQS_ERR)
		CHECK_EQ(ibv_modify_wq(wq, &change), 0);
	CHECK_EQ(expect_in_ring(&responder.receives, 5, IBV_WC_WR_FLUSH_ERR).qp_num, wq->wq_num);
}

/* The CQ is resized with completions on both sides of the wrap. */
TEST(ordinary_verbs_share_the_rings_across_the_wrap)
{
	struct rxedv_ring sq, rq;
	uint32_t first;

	connect_pair();
	sq = rings_of(&requester).sq;
	rq = rings_of(&responder).rq;
	first = *sq.producer;
	for (uint64_t id = 0; id < 300; id += 6) {
		for (uint64_t next = id; next < id + 6; next += 2) {
			post_receive(&responder, next, 100);
			offer(&rq, next + 1, responder.mr);
			post(next, IBV_WR_SEND, 100);
			CHECK_EQ(submit_wqe(request(next + 1, IBV_WR_SEND, 100)), 0);
		}
		WAIT_UNTIL(!rxedv_filled(&sq));
		CHECK_EQ(ibv_resize_cq(responder.receives.cq, 10 + id), 0);
		for (uint64_t next = id; next < id + 6; next += 2) {
			expect_in_ring(&requester.sends, next, IBV_WC_SUCCESS);
			expect_completion(&requester.sends, next + 1, IBV_WC_SUCCESS);
			expect_completion(&responder.receives, next, IBV_WC_SUCCESS);
			expect_in_ring(&responder.receives, next + 1, IBV_WC_SUCCESS);
		}
	}
	CHECK(*sq.producer == first + 300 && *sq.producer < first);
	CHECK_EQ(*ring_of(&responder.receives).consumer, first + 300);
}

/* By the ordering rules of the manual, without the library's help. */
TEST(a_program_can_keep_the_indices_itself)
{
	struct rxedv_qp rings;
	uint32_t next;

	connect_pair();
	rings = rings_of(&requester);
	next = *rings.sq.producer;
	for (int id = 0; id < 3000; id++) {
		struct rxe_rs_wqe wqe = request(id, IBV_WR_RDMA_WRITE, 64);

		wqe.flags = id == 2999 ? IBV_SEND_SIGNALED : 0;
		wqe.wr.rdma.remote_addr += id * 64;
		wqe.data.sge.addr += id * 64;
		WAIT_UNTIL(next - __atomic_load_n(rings.sq.consumer, __ATOMIC_ACQUIRE) <
			   rings.sq.slot_count - 1);
		memcpy(rxedv_slot(&rings.sq, next), &wqe, sizeof(wqe));
		__atomic_store_n(rings.sq.producer, ++next, __ATOMIC_RELEASE);
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		if (!__atomic_load_n(rings.polling, __ATOMIC_RELAXED))
			CHECK_EQ(rxedv_doorbell(requester.qp), 0);
	}
	expect_in_ring(&requester.sends, 2999, IBV_WC_SUCCESS);
	CHECK(!memcmp(responder.buffer, requester.buffer, 3000 * 64));
}
