// SPDX-License-Identifier: GPL-2.0
/* rdma resource, rdma statistic, the tracepoints and dynamic debug. */
#include <pthread.h>
#include <stdatomic.h>

#include "../fixture/raw_pair.h"
#include "../fixture/inbox.h"
#include "shell.h"

TEST(resource_shows_what_is_queued)
{
	connect_pair();
	expect_working_pair();
	move_to(&requester, IBV_QPS_SQD);
	for (int id = 0; id < 3; id++) {
		post(id, IBV_WR_SEND, 100);
		post_receive(&requester, id, 100);
	}
	post_receive(&requester, 3, 100);
	EXPECT_LINE(resource_of(&requester),
		    "sq_waits_for nothing .*sq_queued 3 .*sq_started 0 .*unacked_psn %u .*rtt_us [0-9]+ "
		    ".*rq_waits_for message .*rq_queued 4", requester.self.psn + 1);
}

/* The core follows the PD of each QP that it knows of, and an XRC target has none. */
TEST(resource_lists_each_kind_of_object)
{
	struct inbox inbox;

	inbox_open(&inbox, connect_xrc_pair());
	EXPECT_LINE(resource_of(&requester), "type XRC_INI .*sq_waits_for nothing");
	open_raw_pair();
	post_receive(&responder, 0, 100);
	EXPECT_LINE(resource_of(&responder), "type RAW_PACKET .*sq_queued 0 .*rq_queued 1");
	for (const char *const *kind = (const char *[]){ "qp", "cq", "srq", "mr", "pd", "ctx", NULL };
	     *kind; kind++)
		EXPECT_LINE(FORMAT("rdma -dd -j resource show %s", *kind), "\"pid\":%d,", getpid());
}

static void expect_in_set(const struct endpoint *end, int sends, int frames)
{
	EXPECT_LINE("rdma statistic qp show link rxe0/1 | xargs",
		    "rdma_sends %d [^<]*sent_frames %d [^<]*LQPN: <%u>", sends, frames, end->self.qpn);
}

TEST(statistic_counts_a_bound_qp_apart_and_in_the_total)
{
	uint64_t sends, packets;
	struct endpoint bound;

	connect_pair();
	expect_working_pair();
	sends = counter(&requester, "rdma_sends");
	packets = port_counter(&requester, "port_xmit_packets");
	RUN("rdma statistic qp bind link rxe0/1 lqpn %u", requester.self.qpn);
	expect_working_pair();
	expect_working_pair();
	bound = requester;
	connect_pair();
	expect_working_pair();
	expect_in_set(&bound, 2, 0);
	CHECK_EQ(counter(&requester, "rdma_sends"), sends + 3);
	CHECK(port_counter(&requester, "port_xmit_packets") >= packets + 3);
	endpoint_close(&bound);
	CHECK_EQ(counter(&requester, "rdma_sends"), sends + 3);
}

TEST(statistic_binds_new_qps_by_type)
{
	struct frame frame = plain_frame(64);

	RUN("rdma statistic qp set link rxe0/1 auto type on");
	connect_pair();
	expect_working_pair();
	expect_in_set(&requester, 1, 0);
	open_raw_pair();
	send_frame(&frame);
	expect_in_set(&requester, 0, 1);
	close_pair();
}

static atomic_int racers;

static void *race_to_init(void *)
{
	struct ibv_qp_attr attr;
	int mask = endpoint_transition(&requester, IBV_QPS_RESET, IBV_QPS_INIT, &attr);

	for (racers++; racers % 2;)
		sched_yield();
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), 0);
	return NULL;
}

TEST(a_qp_that_two_threads_modify_is_bound_once)
{
	RUN("rdma statistic qp set link rxe0/1 auto type on");
	settings.buffer_size = 4096;
	for (int round = 0; round < 100; round++) {
		pthread_t other;

		endpoint_open(&requester, sites[0], &settings);
		CHECK_EQ(pthread_create(&other, NULL, race_to_init, NULL), 0);
		race_to_init(NULL);
		CHECK_EQ(pthread_join(other, NULL), 0);
		endpoint_close(&requester);
	}
	RUN("rdma statistic qp set link rxe0/1 auto off");
	/* This is refused while a set exists. */
	RUN("rdma statistic qp set link rxe0/1 auto type on");
}

TEST(traces_show_packets_and_states)
{
	uint32_t qpn, psn;

	connect_pair();
	qpn = requester.self.qpn;
	psn = requester.self.psn;
	post(1, IBV_WR_RDMA_READ, 1500);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	post(2, IBV_WR_RDMA_WRITE, settings.buffer_size + 1);
	expect_completion(&requester.sends, 2, IBV_WC_LOC_PROT_ERR);
	EXPECT_LINE(TRACE, "rxe_rs_qp_state: rxe0 qp=%u RTR -> RTS$", qpn);
	EXPECT_LINE(TRACE, "rxe_rs_send: rxe0 qp=%u RC_READ psn=%u len=0$", qpn, psn);
	EXPECT_LINE(TRACE, "rxe_rs_receive: rxe0 qp=%u RC_RESPONSE_LAST psn=%u len=476$", qpn, psn + 1);
	EXPECT_LINE(TRACE, "rxe_rs_qp_state: rxe0 qp=%u RTS -> ERR$", qpn);
}

TEST(a_refused_verb_gives_its_reason)
{
	struct ibv_qp_attr attr;
	int mask;

	open_pair();
	endpoint_advance(&requester, IBV_QPS_RTR);
	mask = endpoint_transition(&requester, IBV_QPS_RTR, IBV_QPS_RTS, &attr);
	attr.retry_cnt = 8;
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), EINVAL);
	EXPECT_LINE(LOG, "rxe_rs: watching\\[%d\\]: refused: retry_cnt is above 7", getpid());
	EXPECT_LINE(LOG, "rxe_rs: watching\\[%d\\]: refused modify_qp with -EINVAL$", getpid());
}
