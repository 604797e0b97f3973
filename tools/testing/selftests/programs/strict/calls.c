// SPDX-License-Identifier: GPL-2.0
/* Wrong calls that never reach the driver, so that only our provider can tell of them. */
#include <pthread.h>

#include "twins.h"

TWINS(wrong_state)
{
	struct work work;

	open_pair();
	endpoint_advance(&requester, wrong ? IBV_QPS_RTR : IBV_QPS_RTS);
	endpoint_advance(&responder, IBV_QPS_RTR);
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 8);
	CHECK_EQ(try_submit(&work), wrong ? EINVAL : 0);
}

TWINS(wrong_state__receive)
{
	open_pair();
	endpoint_advance(&responder, wrong ? IBV_QPS_RESET : IBV_QPS_INIT);
	CHECK_EQ(try_receive(1, NULL, 0), wrong ? EINVAL : 0);
}

TWINS(wrong_opcode)
{
	struct work work;

	settings.type = wrong ? IBV_QPT_UC : IBV_QPT_RC;
	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_READ, 8);
	CHECK_EQ(try_submit(&work), wrong ? EINVAL : 0);
}

TWINS(too_many_sges)
{
	struct ibv_sge list[MAX_SGE + 1];
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, 8);
	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i] = work.sge;
	work.wr.sg_list = list;
	work.wr.num_sge = MAX_SGE + wrong;
	CHECK_EQ(try_submit(&work), wrong ? EINVAL : 0);
}

TWINS(too_many_sges__receive)
{
	struct ibv_sge list[MAX_SGE + 1];

	connect_pair();
	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i] = part(8 * i, 8);
	CHECK_EQ(try_receive(1, list, MAX_SGE + wrong), wrong ? EINVAL : 0);
}

TWINS(inline_too_long)
{
	struct work work;

	connect_pair();
	prepare(&work, 1, IBV_WR_RDMA_WRITE, MAX_INLINE + wrong);
	work.wr.send_flags |= IBV_SEND_INLINE;
	CHECK_EQ(try_submit(&work), wrong ? EINVAL : 0);
}

static void *destroy_qp(void *qp)
{
	CHECK_EQ(ibv_destroy_qp(qp), 0);
	return NULL;
}

static void *destroy_cq(void *cq)
{
	CHECK_EQ(ibv_destroy_cq(cq), 0);
	return NULL;
}

/* Returns once the thread has had the object destroyed, and waits in libibverbs. */
static pthread_t start_destroying(void *(*destroy)(void *), void *object, pthread_cond_t *wait)
{
	const pthread_cond_t unused = *wait;
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, destroy, object), 0);
	WAIT_UNTIL(memcmp(wait, &unused, sizeof(unused)));
	return thread;
}

/* The twins acknowledge while the verb waits, as a thread for events may. */
TWINS(unacked_cq_events)
{
	struct ibv_cq *cq;
	pthread_t thread;
	void *context;

	connect_pair();
	CHECK_EQ(ibv_req_notify_cq(requester.sends.cq, 0), 0);
	post(1, IBV_WR_RDMA_WRITE, 8);
	CHECK_EQ(ibv_get_cq_event(requester.channel, &cq, &context), 0);
	destroy_qp(requester.qp);
	thread = start_destroying(destroy_cq, cq, &cq->cond);
	if (wrong)
		return;
	ibv_ack_cq_events(cq, 1);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

TWINS(unacked_async_events)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	struct ibv_async_event event;
	pthread_t thread;

	connect_pair();
	CHECK_EQ(ibv_modify_qp(requester.qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	do
		CHECK_EQ(ibv_get_async_event(requester.context, &event), 0);
	while (event.event_type != IBV_EVENT_SQ_DRAINED);
	thread = start_destroying(destroy_qp, requester.qp, &requester.qp->cond);
	if (wrong)
		return;
	ibv_ack_async_event(&event);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}
