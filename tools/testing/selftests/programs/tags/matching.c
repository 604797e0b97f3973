// SPDX-License-Identifier: GPL-2.0
/* The list, eager messages, and the count of unexpected ones. */
#include "fixture.h"

TEST(first_listed_entry_takes_the_message)
{
	connect_tagged(8);
	add(1, 0x1200, 0xff00, SLOT);
	add(2, 0x1234, EXACT, SLOT);
	add(3, 0x5678, EXACT, SLOT);
	add(4, 0, 0, SLOT);
	send_eager(0x5678, 100);
	expect_eager(3, 0x5678, 100, 0);
	for (int id = 1; id <= 2; id++) {
		send_eager(0x1234, id - 1);
		expect_eager(id, 0x1234, id - 1, 0);
	}
	send_eager(~0ull, 1000);
	expect_eager(4, ~0ull, 1000, 0);
	expect_room(8);
}

TEST(burst_beyond_one_run_is_matched_in_order)
{
	struct work burst[200];

	settings.depth = 200;
	settings.cq_size = 200;
	connect_tagged(200);
	*(struct ibv_tmh *)requester.buffer = (struct ibv_tmh){ IBV_TMH_EAGER, {}, htobe32(CONTEXT_WORD), 0 };
	for (int i = 0; i < 200; i++) {
		add(i / 2, 0, i, SLOT);
		prepare(&burst[i], i, IBV_WR_SEND, 26);
		burst[i].wr.next = i < 199 ? &burst[i + 1].wr : NULL;
	}
	submit(burst);
	for (int i = 0; i < 200; i++)
		expect_eager(i / 2, 0, 10, 0);
}

TEST(long_eager_message_completes_twice)
{
	struct ibv_sge pieces[4];
	struct operation add;

	settings.timeout = LOSSY_TIMEOUT;
	connect_tagged(1);
	prepare_add(&add, 1, 7, EXACT, 1500);
	for (int i = 0; i < 4; i++)
		pieces[i] = (struct ibv_sge){ add.sge.addr + i * 1500, 1500, add.sge.lkey };
	add.wr.tm.add.sg_list = pieces;
	add.wr.tm.add.num_sge = 4;
	CHECK_EQ(operate(&add.wr), 0);
	send_eager(7, 6000);
	expect(1, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_MATCH, 7);
	CHECK_EQ(expect(1, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_DATA_VALID, 0), 6000);
	CHECK(slot_holds(1, sizeof(struct ibv_tmh), 6000));
}

TEST(buffers_may_be_paged_on_demand)
{
	connect_tagged(1);
	CHECK(srq_mr = ibv_reg_mr(srq_mr->pd, responder.buffer, settings.buffer_size,
				  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND));
	add(1, 7, EXACT, SLOT);
	offer(2);
	send_eager(7, 100);
	expect(1, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_MATCH, 7);
	CHECK_EQ(expect(1, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_DATA_VALID, 0), 100);
	CHECK(slot_holds(1, sizeof(struct ibv_tmh), 100));
	send_eager(7, 100);
	expect_unexpected(2, 116, 0);
	report_handled(1, 0);
}

TEST(untagged_messages_are_not_counted)
{
	connect_tagged(1);
	add(9, 0, 0, SLOT);
	offer(1);
	offer(2);
	send_tagged(IBV_TMH_NO_TAG, 0, 1, 0, IBV_WC_SUCCESS);
	CHECK_EQ(expect(1, IBV_WC_SUCCESS, IBV_WC_TM_NO_TAG, 0, 0), 1);
	send_tagged(IBV_TMH_FIN, 0, 3000, 0, IBV_WC_SUCCESS);
	CHECK_EQ(expect(2, IBV_WC_SUCCESS, IBV_WC_TM_NO_TAG, 0, 0), 3000);
	CHECK(slot_holds(2, 0, 3000));
	report_handled(0, 0);
}

TEST(stale_count_holds_new_entries_and_asks_for_sync)
{
	struct operation late;

	connect_tagged(4);
	offer(1);
	offer(2);
	add(3, 8, EXACT, SLOT);
	send_eager(7, 3000);
	expect_unexpected(1, 3016, 0);

	prepare_add(&late, 4, 7, EXACT, SLOT);
	late.wr.flags = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC;
	CHECK_EQ(operate(&late.wr), 0);
	expect(4, IBV_WC_SUCCESS, IBV_WC_TM_ADD, IBV_WC_TM_SYNC_REQ, 0);
	send_eager(7, 10);
	expect_unexpected(2, 26, IBV_WC_TM_SYNC_REQ);
	send_eager(8, 10);
	expect_eager(3, 8, 10, IBV_WC_TM_SYNC_REQ);

	report_handled(1, IBV_WC_TM_SYNC_REQ);
	report_handled(2, 0);
	send_eager(7, 20);
	expect_eager(4, 7, 20, 0);
}

TEST(unexpected_message_waits_for_a_receive)
{
	uint64_t before;

	connect_tagged(1);
	before = counter(&responder, "send_rnr_err");
	requester.buffer[0] = IBV_TMH_EAGER;
	post(1, IBV_WR_SEND, 100);
	WAIT_UNTIL(counter(&responder, "send_rnr_err") > before + 1);
	report_handled(0, 0);
	offer(2);
	expect_unexpected(2, 100, 0);
	report_handled(1, 0);
}

TEST(failed_unexpected_message_is_not_counted)
{
	connect_tagged(1);
	offer(1);
	send_tagged(IBV_TMH_EAGER, 7, SLOT + 1, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_completion(&responder.receives, 1, IBV_WC_LOC_LEN_ERR);
	report_handled(0, 0);
}

TEST(deleting_a_consumed_or_stale_handle_fails)
{
	uint32_t consumed, deleted, live;

	connect_tagged(1);
	consumed = add(1, 7, EXACT, SLOT);
	send_eager(7, 10);
	/* The failure is reported although it is not signalled, and after the match. */
	CHECK_EQ(operate(&(struct ibv_ops_wr){ 2, NULL, IBV_WR_TAG_DEL, .tm.handle = consumed }), 0);
	expect_eager(1, 7, 10, 0);
	expect(2, IBV_WC_TM_ERR, IBV_WC_TM_DEL, 0, 0);

	deleted = add(1, 7, EXACT, SLOT);
	delete(deleted, IBV_WC_SUCCESS);
	live = add(3, 7, EXACT, SLOT);
	CHECK(live != consumed && live != deleted && deleted != consumed);
	delete(deleted, IBV_WC_TM_ERR);
	delete(consumed, IBV_WC_TM_ERR);
	delete(live ^ (1u << 31), IBV_WC_TM_ERR);
	send_eager(7, 10);
	expect_eager(3, 7, 10, 0);
}

TEST(full_list_refuses_the_rest_of_a_chain)
{
	struct operation chain[40];
	struct ibv_ops_wr *refused;

	connect_tagged(35);
	for (int id = 0; id < 40; id++) {
		prepare_add(&chain[id], id, id, EXACT, SLOT);
		chain[id].wr.flags = IBV_OPS_SIGNALED;
		chain[id].wr.next = id < 39 ? &chain[id + 1].wr : NULL;
	}
	CHECK_EQ(ibv_post_srq_ops(srq, &chain[0].wr, &refused), ENOMEM);
	CHECK(refused == &chain[35].wr);
	for (int id = 0; id < 35; id++)
		expect(id, IBV_WC_SUCCESS, IBV_WC_TM_ADD, 0, 0);
	send_eager(34, 10);
	expect_eager(34, 34, 10, 0);
	for (int id = 0; id < 34; id++)
		delete(chain[id].wr.tm.handle, IBV_WC_SUCCESS);
	expect_room(35);
}

TEST(bad_operations_and_attributes_are_refused)
{
	struct ibv_srq_init_attr_ex attr = {
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.attr.max_wr = 1,
	};
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_UD };
	struct ibv_device_attr_ex device;
	struct operation add;

	connect_tagged(2);
	CHECK_EQ(ibv_query_device_ex(responder.context, NULL, &device), 0);
	prepare_add(&add, 1, 7, EXACT, SLOT);
	add.wr.tm.add.num_sge = device.tm_caps.max_sge + 1;
	CHECK_EQ(operate(&add.wr), EINVAL);
	CHECK_EQ(operate(&(struct ibv_ops_wr){ .opcode = IBV_WR_TAG_SYNC + 1 }), EINVAL);
	CHECK_EQ(operate(&(struct ibv_ops_wr){ .opcode = IBV_WR_TAG_SYNC, .flags = 4 }), EINVAL);
	expect_room(2);

	attr.pd = responder.pd;
	attr.cq = qp.send_cq = qp.recv_cq = responder.receives.cq;
	qp.srq = srq;
	CHECK(!ibv_create_qp(responder.pd, &qp) && errno == EINVAL);
	attr.tm_cap.max_num_tags = device.tm_caps.max_num_tags + 1;
	CHECK(!ibv_create_srq_ex(responder.context, &attr) && errno == EINVAL);
	attr.srq_type = IBV_SRQT_BASIC;
	CHECK(srq = ibv_create_srq_ex(responder.context, &attr));
	CHECK_EQ(operate(&(struct ibv_ops_wr){ .opcode = IBV_WR_TAG_SYNC }), EINVAL);
}

TEST(short_or_unknown_header_consumes_nothing)
{
	static const struct { uint8_t opcode, size; } messages[] = {
		{ IBV_TMH_NO_TAG, 0 }, { IBV_TMH_EAGER, 15 }, { IBV_TMH_RNDV, 31 },
		{ IBV_TMH_RNDV, 65 }, { 4, 32 }, { 255, 32 },
	};

	connect_tagged(1);
	add(1, 0, 0, SLOT);
	offer(2);
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		CONTEXT("opcode %d, %d bytes", messages[i].opcode, messages[i].size);
		send_tagged(messages[i].opcode, 7, messages[i].size, 1, IBV_WC_REM_INV_REQ_ERR);
		expect_event(&responder, IBV_EVENT_QP_REQ_ERR);
		expect_event(&responder, IBV_EVENT_QP_LAST_WQE_REACHED);
		reconnect_pair();
	}
	send_eager(7, 10);
	expect_eager(1, 7, 10, 0);
	send_eager(7, 10);
	expect_unexpected(2, 26, 0);
}

TEST(eager_message_beyond_its_buffer_fails)
{
	connect_tagged(1);
	add(1, 7, EXACT, 99);
	send_tagged(IBV_TMH_EAGER, 7, 116, 0, IBV_WC_REM_INV_REQ_ERR);
	expect(1, IBV_WC_LOC_LEN_ERR, IBV_WC_TM_RECV, IBV_WC_TM_MATCH, 7);
	CHECK(is_zero(responder.buffer + SLOT, SLOT));
	expect_state(&responder, IBV_QPS_ERR);

	reconnect_pair();
	add(2, 7, EXACT, 2000);
	send_tagged(IBV_TMH_EAGER, 7, 2017, 0, IBV_WC_REM_INV_REQ_ERR);
	expect(2, IBV_WC_SUCCESS, IBV_WC_TM_RECV, IBV_WC_TM_MATCH, 7);
	expect(2, IBV_WC_LOC_LEN_ERR, IBV_WC_TM_RECV, 0, 0);
	CHECK(is_zero(responder.buffer + 2 * SLOT + 2000, 100));
	expect_room(1);
}
