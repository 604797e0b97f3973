// SPDX-License-Identifier: GPL-2.0
/* What XRC delivers. */
#include "../random.h"
#include "../fixture/inbox.h"

#define IMMEDIATE 0x01020304

static void transfer(struct inbox *inbox, enum ibv_wr_opcode opcode, uint32_t size)
{
	bool immediate = opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool consumes = immediate || opcode == IBV_WR_SEND, reads = opcode == IBV_WR_RDMA_READ;
	uint8_t *from = reads ? inbox->buffer : requester.buffer;
	uint8_t *to = reads ? requester.buffer : inbox->buffer;
	struct work work;

	CONTEXT("SRQ %u, opcode %d, %u bytes", inbox->number, opcode, size);
	random_fill(size + opcode, from, size + 8);
	memset(to, 0, size + 8);
	if (consumes)
		inbox_offer(inbox, 2, 0, INBOX_SIZE);
	prepare_for(&work, inbox, 1, opcode, size);
	work.wr.imm_data = IMMEDIATE;
	if (size <= MAX_INLINE && !reads)
		work.wr.send_flags |= IBV_SEND_INLINE;
	submit(&work);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	if (consumes) {
		struct ibv_wc wc = expect_completion(&inbox->queue, 2, IBV_WC_SUCCESS);

		CHECK_EQ(wc.byte_len, size);
		CHECK_EQ(wc.qp_num, responder.qp->qp_num);
		CHECK_EQ(wc.wc_flags, immediate ? IBV_WC_WITH_IMM : 0);
		CHECK(!immediate || wc.imm_data == IMMEDIATE);
	}
	CHECK(!memcmp(to, from, size) && is_zero(to + size, 8));
}

static void atomics(struct inbox *inbox)
{
	uint64_t *word = (uint64_t *)inbox->buffer, *fetched = (uint64_t *)requester.buffer;
	struct work work;

	*word = 41;
	post_to(inbox, 1, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK(*fetched == 41 && *word == 42);
	prepare_for(&work, inbox, 2, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
	work.wr.wr.atomic.compare_add = 42;
	work.wr.wr.atomic.swap = 7;
	submit(&work);
	expect_completion(&requester.sends, 2, IBV_WC_SUCCESS);
	CHECK(*fetched == 42 && *word == 7);
}

/* Prints each SRQ's number before the traffic to it, for a check of the capture. */
static void exercise(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
	};
	static const uint32_t sizes[] = { 0, 5, 1024, 3001 };
	struct ibv_xrcd *domain = connect_xrc_pair();
	struct inbox inboxes[2];

	for (size_t i = 0; i < ARRAY_SIZE(inboxes); i++)
		inbox_open(&inboxes[i], domain);
	for (size_t i = 0; i < ARRAY_SIZE(inboxes); i++) {
		printf("%u\n", inboxes[i].number);
		for (size_t op = 0; op < ARRAY_SIZE(opcodes); op++)
			for (size_t size = 0; size < ARRAY_SIZE(sizes); size++)
				transfer(&inboxes[i], opcodes[op], sizes[size]);
		atomics(&inboxes[i]);
	}
}

TEST(every_operation)
{
	exercise();
}

TEST(every_operation_extended)
{
	settings.extended = true;
	exercise();
}

TEST(large_messages)
{
	struct inbox inbox;

	settings.mtu = IBV_MTU_4096;
	inbox_open(&inbox, connect_xrc_pair());
	transfer(&inbox, IBV_WR_SEND, INBOX_SIZE - 9);
	transfer(&inbox, IBV_WR_RDMA_WRITE_WITH_IMM, INBOX_SIZE - 10);
	transfer(&inbox, IBV_WR_RDMA_READ, INBOX_SIZE - 11);
}

/* The responder works through the list before it has sent the first response. */
TEST(reads_of_different_srqs_in_one_list)
{
	struct ibv_xrcd *domain = connect_xrc_pair();
	const uint32_t size = 100000;
	struct inbox inboxes[4];
	struct work works[4];

	for (int i = 0; i < 4; i++) {
		inbox_open(&inboxes[i], domain);
		random_fill(10 + i, inboxes[i].buffer, size);
		prepare_for(&works[i], &inboxes[i], i, IBV_WR_RDMA_READ, size);
		works[i].sge.addr += i * size;
		works[i].wr.next = i < 3 ? &works[i + 1].wr : NULL;
	}
	submit(&works[0]);
	for (int i = 0; i < 4; i++) {
		expect_completion(&requester.sends, i, IBV_WC_SUCCESS);
		CHECK(!memcmp(requester.buffer + i * size, inboxes[i].buffer, size));
	}
}

TEST(empty_srq_gives_rnr)
{
	struct inbox inbox;
	uint64_t naks;

	inbox_open(&inbox, connect_xrc_pair());
	naks = counter(&requester, "rcvd_rnr_err");
	post_to(&inbox, 1, IBV_WR_SEND, 3000);
	WAIT_UNTIL(counter(&requester, "rcvd_rnr_err") > naks + 2);
	inbox_offer(&inbox, 2, 0, 3000);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	expect_completion(&inbox.queue, 2, IBV_WC_SUCCESS);
	CHECK(!memcmp(inbox.buffer, requester.buffer, 3000));
}

TEST(empty_srq_exhausts_rnr_retries)
{
	struct ibv_xrcd *domain;
	struct inbox empty, other;

	settings.rnr_retry = 2;
	domain = connect_xrc_pair();
	inbox_open(&empty, domain);
	inbox_open(&other, domain);
	inbox_offer(&other, 2, 0, 3000);
	post_to(&empty, 1, IBV_WR_SEND, 3000);
	expect_completion(&requester.sends, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_no_completion(&other.queue);
}

TEST(limit_and_resize)
{
	struct ibv_srq_attr attr = { .max_wr = 4 * INBOX_DEPTH, .srq_limit = 2 };
	struct inbox inbox;
	uint32_t id;

	inbox_open(&inbox, connect_xrc_pair());
	for (id = 0; id < INBOX_DEPTH; id++)
		inbox_offer(&inbox, id, id * 4096, 4096);
	CHECK_EQ(ibv_modify_srq(inbox.srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), 0);
	for (; id < attr.max_wr; id++)
		inbox_offer(&inbox, id, id * 4096, 4096);
	for (id = 0; id < 4 * INBOX_DEPTH - 1; id++) {
		CHECK_EQ(ibv_query_srq(inbox.srq, &attr), 0);
		CHECK_EQ(attr.srq_limit, 2);
		post_to(&inbox, id, IBV_WR_SEND, 3000);
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
		expect_completion(&inbox.queue, id, IBV_WC_SUCCESS);
		CHECK(!memcmp(inbox.buffer + id * 4096, requester.buffer, 3000));
	}
	CHECK(expect_event(&responder, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == inbox.srq);
}

TEST(failed_target_reports_its_last_wqe)
{
	struct inbox inbox;

	inbox_open(&inbox, connect_xrc_pair());
	inbox_offer(&inbox, 1, 0, 64);
	move_to(&responder, IBV_QPS_ERR);
	CHECK(expect_event(&responder, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == responder.qp);
	expect_no_completion(&inbox.queue);
}
