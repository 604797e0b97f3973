// SPDX-License-Identifier: GPL-2.0
/* What our provider does beyond the stock one, on either driver. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "../fixture/fixture.h"

static struct ibv_qp_ex *begin_send(uint64_t id)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(requester.qp);

	ibv_wr_start(qp);
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	return qp;
}

static void connect_extended(void)
{
	settings.extended = true;
	connect_pair();
}

/* Completes a batch with the one send 1, which carries the start of the requester's buffer. */
static void expect_message(struct ibv_qp_ex *qp, uint32_t size)
{
	post_receive(&responder, 2, 8192);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(&responder.receives, 2, IBV_WC_SUCCESS).byte_len, size);
	CHECK(!memcmp(responder.buffer, requester.buffer, size));
}

TEST(inline_list_of_unequal_buffers)
{
	struct ibv_qp_ex *qp;

	connect_extended();
	qp = begin_send(1);
	ibv_wr_set_inline_data_list(qp, 3, (struct ibv_data_buf[]){
		{ requester.buffer, 3 }, { NULL, 0 }, { requester.buffer + 3, 90 } });
	expect_message(qp, 93);
}

TEST(sge_list_of_unequal_buffers)
{
	struct ibv_qp_ex *qp;

	connect_extended();
	qp = begin_send(1);
	ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){
		{ requester.self.buffer, 7, requester.mr->lkey },
		{ requester.self.buffer + 7, 3000, requester.mr->lkey } });
	expect_message(qp, 3007);
}

TEST(failed_batch_leaves_no_trace)
{
	struct ibv_qp_ex *qp;

	connect_extended();
	qp = begin_send(1);
	ibv_wr_set_inline_data(qp, requester.buffer, 8);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, requester.buffer, requester.cap.max_inline_data + 1);
	CHECK_EQ(ibv_wr_complete(qp), EINVAL);
	expect_working_pair();

	qp = begin_send(1);
	for (uint32_t i = 0; i < requester.cap.max_send_wr + 1024; i++)
		ibv_wr_send(qp);
	CHECK_EQ(ibv_wr_complete(qp), ENOMEM);
	expect_working_pair();

	ibv_wr_abort(begin_send(1));
	expect_working_pair();
}

TEST(list_stops_at_the_bad_request)
{
	struct ibv_send_wr *refused;
	struct work works[3];

	connect_pair();
	for (int i = 0; i < 3; i++) {
		prepare(&works[i], i, IBV_WR_RDMA_WRITE, 4000);
		works[i].wr.next = i < 2 ? &works[i + 1].wr : NULL;
	}
	works[1].wr.send_flags |= IBV_SEND_INLINE;
	CHECK_EQ(ibv_post_send(requester.qp, &works[0].wr, &refused), EINVAL);
	CHECK(refused == &works[1].wr);
	expect_completion(&requester.sends, 0, IBV_WC_SUCCESS);

	works[2].wr.num_sge = -1;
	CHECK_EQ(ibv_post_send(requester.qp, &works[2].wr, &refused), EINVAL);
	prepare(&works[2], 2, IBV_WR_TSO, 8);
	CHECK_EQ(ibv_post_send(requester.qp, &works[2].wr, &refused), EINVAL);
	expect_working_pair();
}

TEST(send_refused_before_rts_never_runs)
{
	struct ibv_send_wr *refused;
	struct work work;

	settings.extended = true;
	open_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	CHECK_EQ(ibv_post_send(requester.qp, &work.wr, &refused), EINVAL);
	CHECK(refused == &work.wr);
	CHECK_EQ(ibv_wr_complete(begin_send(2)), EINVAL);
	connect_ends();
	expect_working_pair();
}

TEST(cq_resize_keeps_completions)
{
	settings.cq_size = 4;
	connect_pair();
	for (int id = 0; id < 3; id++)
		post(id, IBV_WR_RDMA_WRITE, 64);
	expect_completion(&requester.sends, 0, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_resize_cq(requester.sends.cq, 100), 0);
	for (int id = 3; id < 50; id++)
		post(id, IBV_WR_RDMA_WRITE, 64);
	for (int id = 1; id < 50; id++)
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
}

#define ADDITIONS 500

static void *add_up(void *unused)
{
	struct ibv_wc wc;

	for (int i = 0; i < ADDITIONS; i++) {
		post(0, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		WAIT_UNTIL(queue_poll(&requester.sends, &wc));
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	}
	return unused;
}

TEST(threads_share_a_qp_and_a_cq)
{
	pthread_t threads[3];

	connect_extended();
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, add_up, NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	CHECK_EQ(*(uint64_t *)responder.buffer, ARRAY_SIZE(threads) * ADDITIONS);
}

TEST(posting_after_dropping_privileges)
{
	connect_pair();
	CHECK_EQ(setuid(NOBODY), 0);
	expect_working_pair();
}

TEST(rxe_rs_flushes_a_receive_after_modify_to_error)
{
	connect_pair();
	move_to(&responder, IBV_QPS_ERR);
	expect_no_completion(&responder.receives);
	post_receive(&responder, 1, 64);
	expect_completion(&responder.receives, 1, IBV_WC_WR_FLUSH_ERR);
}

/* Nothing here queries the QP, so the library's copy of the state still says RTS. */
TEST(rxe_rs_flushes_a_receive_after_an_error_completion)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 64);
	work.wr.wr.rdma.rkey ^= 1;
	submit(&work);
	expect_completion(&requester.sends, 1, IBV_WC_REM_ACCESS_ERR);
	expect_no_completion(&requester.receives);
	for (int id = 2; id < 4; id++) {
		post_receive(&requester, id, 64);
		expect_completion(&requester.receives, id, IBV_WC_WR_FLUSH_ERR);
	}
}

TEST(rdma_rxe_has_no_xrc)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_XRC_SEND, .cap = { 1, 0, 1, 0, 0 } };

	connect_pair();
	CHECK(!ibv_open_xrcd(requester.context, &domain) && errno == EOPNOTSUPP);
	qp.send_cq = requester.sends.cq;
	CHECK(!ibv_create_qp(requester.pd, &qp) && errno == EOPNOTSUPP);
	expect_working_pair();
}

TEST(reset_removes_only_that_qps_completions)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 8, 1, 1, 0 } };
	struct endpoint other;

	connect_pair();
	other = responder;
	attr.send_cq = attr.recv_cq = responder.receives.cq;
	CHECK(other.qp = ibv_create_qp(responder.pd, &attr));
	for (int id = 0; id < 3; id++) {
		endpoint_advance(&other, IBV_QPS_INIT);
		post_receive(&other, 100 + id, 10);
		move_to(&other, IBV_QPS_ERR);
		post_receive(&responder, id, 10);
		post(id, IBV_WR_SEND, 10);
		expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
		move_to(&other, IBV_QPS_RESET);
	}
	for (int id = 0; id < 3; id++)
		expect_completion(&responder.receives, id, IBV_WC_SUCCESS);
	expect_no_completion(&responder.receives);
}

/* Gives the responder's receive CQ two completions of a QP of their own, which it returns. */
static struct ibv_qp *flush_two_receives(uint64_t id)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 2, 1, 1, 0 } };
	struct endpoint other = responder;

	attr.send_cq = attr.recv_cq = responder.receives.cq;
	CHECK(other.qp = ibv_create_qp(responder.pd, &attr));
	endpoint_advance(&other, IBV_QPS_INIT);
	post_receive(&other, id, 10);
	post_receive(&other, id + 1, 10);
	move_to(&other, IBV_QPS_ERR);
	usleep(QUIET_MICROSECONDS);
	return other.qp;
}

TEST(rxe_rs_destroying_a_qp_removes_its_completions_even_during_a_poll)
{
	struct ibv_qp *polled, *unpolled;
	struct ibv_cq_ex *cq;

	connect_extended();
	cq = responder.receives.extended;
	polled = flush_two_receives(10);
	unpolled = flush_two_receives(20);
	flush_two_receives(30);
	CHECK_EQ(ibv_destroy_qp(unpolled), 0);
	WAIT_UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	CHECK_EQ(cq->wr_id, 10);
	CHECK_EQ(ibv_destroy_qp(polled), 0);
	ibv_end_poll(cq);
	expect_completion(&responder.receives, 30, IBV_WC_WR_FLUSH_ERR);
	expect_completion(&responder.receives, 31, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(&responder.receives);
}

TEST(what_nothing_carries_out_is_refused_when_posted)
{
	struct ibv_send_wr *refused;
	struct work work;

	settings.type = IBV_QPT_UC;
	connect_pair();
	prepare(&work, 1, IBV_WR_SEND_WITH_INV, 64);
	CHECK_EQ(ibv_post_send(requester.qp, &work.wr, &refused), EINVAL);
	for (unsigned int flag = IBV_SEND_IP_CSUM; flag; flag <<= 1) {
		prepare(&work, 1, IBV_WR_SEND, 64);
		work.wr.send_flags |= flag;
		CHECK_EQ(ibv_post_send(requester.qp, &work.wr, &refused), EINVAL);
	}
	CHECK_EQ(query(&requester).qp_state, IBV_QPS_RTS);
}

TEST(fields_that_the_mask_leaves_out_are_not_read)
{
	size_t size = offsetof(struct ibv_qp_init_attr_ex, rwq_ind_tbl), page = getpagesize();
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };
	struct ibv_context *context;

	connect_pair();
	context = requester.pd->context;
	attr.send_cq = attr.recv_cq = requester.sends.cq;
	attr.pd = (void *)8;
	CHECK(!ibv_create_qp_ex(context, &attr) && errno == EINVAL);

	/* An older program's struct. With PD alone, libibverbs would not pass it on. */
	attr.pd = requester.pd;
	attr.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS;
	CHECK(pages != MAP_FAILED && !mprotect(pages + page, page, PROT_NONE));
	CHECK(ibv_create_qp_ex(context, memcpy(pages + page - size, &attr, size)));
}
