// SPDX-License-Identifier: GPL-2.0
/* Rendezvous, in which the device fetches the data. */
#include "fixture.h"

/* The requester's FINs land after its headers. */
#define FIN 128

static void offer_for_fin(void)
{
	struct ibv_sge sge = { requester.self.buffer + FIN, 100, requester.mr->lkey };
	struct ibv_recv_wr *refused, wr = { .wr_id = 504, .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_recv(requester.qp, &wr, &refused), 0);
}

static void expect_fin(void)
{
	CHECK_EQ(expect_completion(&requester.receives, 504, IBV_WC_SUCCESS).byte_len, HEADERS);
}

static void expect_match(uint64_t id, uint64_t tag)
{
	expect(id, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_MATCH, tag);
}

static void expect_data(uint64_t id, uint32_t size)
{
	CHECK_EQ(expect(id, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_DATA_VALID, 0), size);
	CHECK(slot_holds(id, DATA, size));
}

TEST(rendezvous_of_16_mib_needs_no_help)
{
	uint32_t size = 16 << 20;

	settings.buffer_size = size + 2 * SLOT;
	settings.mtu = IBV_MTU_4096;
	settings.timeout = LOSSY_TIMEOUT;
	connect_tagged(1);
	add(1, 7, EXACT, size + 1);
	offer_for_fin();
	/* Until the FIN has come, no verb is called on the responder's side. */
	send_tagged(IBV_TMH_RNDV, 7, 64, size, IBV_WC_SUCCESS);
	expect_fin();
	CHECK(slot_holds(1, DATA, size));
	CHECK_EQ(requester.buffer[FIN], IBV_TMH_FIN);
	CHECK(!memcmp(requester.buffer + FIN + 1, requester.buffer + 1, HEADERS - 1));
	expect_match(1, 7);
	expect_data(1, size);
	expect_no_completion(&responder.sends);
}

/* The first FIN finds no receive, so all the other rendezvous have to wait behind it. */
static void start_many(int count)
{
	for (int id = 0; id < count; id++) {
		add(id, id, EXACT, SLOT);
		send_rendezvous(id, id * 50);
		expect_match(id, id);
		if (!id)
			expect_data(0, 0);
	}
}

TEST(many_rendezvous_finish_in_order)
{
	settings.timeout = LOSSY_TIMEOUT;
	connect_tagged(60);
	start_many(60);
	for (int id = 0; id < 60; id++)
		offer_for_fin();
	for (int id = 1; id < 60; id++)
		expect_data(id, id * 50);
	for (int id = 0; id < 60; id++)
		expect_fin();
	expect_room(60);
}

TEST(waiting_rendezvous_are_flushed)
{
	struct ibv_wc flushed[8];

	connect_tagged(8);
	start_many(8);
	move_to(&responder, IBV_QPS_ERR);
	expect_event(&responder, IBV_EVENT_QP_LAST_WQE_REACHED);
	CHECK_EQ(ibv_poll_cq(responder.receives.cq, 8, flushed), 7);
	for (uint64_t id = 1; id < 8; id++)
		CHECK(flushed[id - 1].wr_id == id && flushed[id - 1].status == IBV_WC_WR_FLUSH_ERR);
	expect_room(8);
}

TEST(reset_and_destruction_free_the_room_of_waiting_rendezvous)
{
	connect_tagged(8);
	start_many(8);
	reconnect_pair();
	expect_room(8);
	start_many(8);
	CHECK_EQ(ibv_destroy_qp(responder.qp), 0);
	expect_room(8);
	CHECK_EQ(ibv_destroy_srq(srq), 0);
}

TEST(rendezvous_beyond_its_buffer_is_left_to_the_program)
{
	connect_tagged(2);
	add(1, 7, EXACT, 999);
	add(2, 7, EXACT, 20);
	offer_for_fin();
	for (int id = 1; id <= 2; id++) {
		size_t kept = id == 1 ? HEADERS : 20;

		send_rendezvous(7, 1000);
		CHECK_EQ(expect(id, IBV_WC_TM_RNDV_INCOMPLETE, IBV_WC_TM_RECV, IBV_WC_TM_MATCH, 7),
			 kept);
		CHECK(slot_holds(id, 0, kept));
	}
	expect_no_completion(&requester.receives);
	add(3, 7, EXACT, 1000);
	send_rendezvous(7, 1000);
	expect_match(3, 7);
	expect_data(3, 1000);
	expect_room(2);
}

TEST(rendezvous_with_a_bad_key_fails_its_buffer)
{
	connect_tagged(1);
	add(1, 7, EXACT, SLOT);
	requester.self.rkey++;
	send_rendezvous(7, 1000);
	expect_match(1, 7);
	expect(1, IBV_WC_REM_ACCESS_ERR, IBV_WC_TM_RECV, 0, 0);
	expect_room(1);
}

TEST(rendezvous_shares_the_send_queue_with_the_program)
{
	struct ibv_sge sge;
	struct ibv_send_wr wr = {
		505, NULL, &sge, 1, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, .imm_data = 0,
	};

	connect_tagged(1);
	attach_to_srq(&responder, srq, 1);
	reconnect_pair();
	sge = (struct ibv_sge){ responder.self.buffer + SLOT, 1000, responder.mr->lkey };
	wr.wr.rdma.remote_addr = requester.self.buffer + 2 * SLOT;
	wr.wr.rdma.rkey = requester.self.rkey;
	for (int round = 0; round < 3; round++) {
		add(1, 7, EXACT, SLOT);
		offer_for_fin();
		send_rendezvous(7, 1000);
		expect_match(1, 7);
		expect_data(1, 1000);
		endpoint_post(&responder, &wr);
		expect_completion(&responder.sends, 505, IBV_WC_SUCCESS);
		expect_fin();
	}
	CHECK(!memcmp(requester.buffer + 2 * SLOT, requester.buffer + DATA, 1000));
}
