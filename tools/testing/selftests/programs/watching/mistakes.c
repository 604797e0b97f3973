// SPDX-License-Identifier: GPL-2.0
/* Each mistake of the troubleshooting page: its symptom, and what shows its cause. */
#include <sys/resource.h>

#include "shell.h"

/* So that a dead connection gives up within a second. */
static void be_impatient(void)
{
	settings.timeout = 14;
	settings.retry_cnt = 2;
}

TEST(gid_index_of_another_family)
{
	struct ibv_qp_attr attr;
	int mask;

	open_pair();
	requester.site.gid_index = 0;
	endpoint_advance(&requester, IBV_QPS_INIT);
	mask = endpoint_transition(&requester, IBV_QPS_INIT, IBV_QPS_RTR, &attr);
	CHECK_EQ(ibv_modify_qp(requester.qp, &attr, mask), EINVAL);
	EXPECT_LINE("ibv_devinfo -v -d rxe0", "GID\\[ *0\\]:.*fe80::");
	EXPECT_LINE("ibv_devinfo -v -d rxe0", "GID\\[ *%d\\]:.*::ffff:10.0.0.1,", sites[0].gid_index);
}

TEST(gid_index_of_another_address)
{
	be_impatient();
	open_pair();
	RUN("ip address add 10.0.0.11/24 dev veth0");
	CHECK_EQ(fscanf(popen("rxe-gid rxe0 10.0.0.11", "r"), "%d", &requester.site.gid_index), 1);
	connect_ends();
	post(1, IBV_WR_RDMA_WRITE, 100);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	RUN("ip address delete 10.0.0.11/24 dev veth0");
	EXPECT_LINE(statistic_of(&responder), "drop_bad_source [1-9]");
	EXPECT_LINE(LOG, "rxe1 qp %u: dropped 1: the source address is not", responder.self.qpn);
	EXPECT_LINE(TRACE, "rxe_rs_drop: rxe1 qp=%u packets=1: the source address", responder.self.qpn);
}

TEST(path_mtus_that_differ)
{
	open_pair();
	requester.settings.mtu = IBV_MTU_4096;
	connect_ends();
	expect_working_pair();
	post(1, IBV_WR_RDMA_WRITE, 10000);
	expect_completion(&requester.sends, 1, IBV_WC_REM_INV_REQ_ERR);
	EXPECT_LINE(TRACE, "rxe_rs_receive: rxe1 qp=%u RC_WRITE_FIRST psn=[0-9]+ len=4096", responder.self.qpn);
	EXPECT_LINE(TRACE, "rxe_rs_send: rxe1 qp=%u RC_ACK .* nak=invalid-request", responder.self.qpn);
	EXPECT_LINE(resource_of(&responder), "state ERR");
}

/* Short messages arrive, and a long one does not. */
static void run_into_the_mtu_of(int side)
{
	be_impatient();
	settings.mtu = IBV_MTU_4096;
	connect_pair();
	RUN("ip -n ns%d link set veth%d mtu 1500", side, side);
	EXPECT_LINE(FORMAT("ibv_devinfo -d rxe%d", side), "active_mtu:.*1024");
	expect_working_pair();
	post(1, IBV_WR_RDMA_WRITE, 4096);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	RUN("ip -n ns%d link set veth%d mtu 9000", side, side);
}

TEST(path_mtu_above_that_of_the_senders_interface)
{
	run_into_the_mtu_of(0);
	EXPECT_LINE(statistic_of(&requester), "send_err [1-9]");
	CHECK(port_counter(&requester, "port_xmit_discards") > 0);
	EXPECT_LINE(LOG, "rxe0 qp %u: dropped 1: the network did not take it", requester.self.qpn);
}

TEST(path_mtu_above_that_of_the_receivers_interface)
{
	run_into_the_mtu_of(1);
	EXPECT_LINE(TRACE, "rxe_rs_retransmit: rxe0 qp=%u psn=[0-9]+ cause=timeout", requester.self.qpn);
	RUN("! " TRACE " | grep 'rxe_rs_receive: rxe1 qp=%u .* len=4096'", responder.self.qpn);
}

TEST(firewall_on_the_port)
{
	uint64_t received, retries;

	settings.timeout = 24; /* Long enough to look at the QP meanwhile. */
	connect_pair();
	RUN("tc -n ns1 qdisc add dev veth1 ingress && tc -n ns1 filter add dev veth1 ingress "
	    "protocol ip u32 match ip protocol 17 0xff match ip dport 4791 0xffff action drop");
	RUN("ping -c 1 -w 30 10.0.0.2");
	received = counter(&responder, "rcvd_pkts");
	retries = counter(&requester, "completer_retry_err");
	post(1, IBV_WR_RDMA_READ, 100);
	EXPECT_LINE(resource_of(&requester), "sq_waits_for reply .*sq_started 1 .*unacked_psn %u ",
		    requester.self.psn);
	move_to(&requester, IBV_QPS_RESET);

	be_impatient();
	connect_pair();
	post(1, IBV_WR_RDMA_WRITE, 100);
	expect_completion(&requester.sends, 1, IBV_WC_RETRY_EXC_ERR);
	EXPECT_LINE(TRACE, "rxe_rs_retransmit: rxe0 qp=%u psn=%u cause=timeout", requester.self.qpn,
		    requester.self.psn);
	WAIT_UNTIL(counter(&requester, "completer_retry_err") > retries);
	CHECK_EQ(counter(&responder, "rcvd_pkts"), received);
	RUN("tc -n ns1 qdisc delete dev veth1 ingress");
}

TEST(memlock_limit)
{
	struct ibv_mr *mr;

	open_pair();
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }) && !seteuid(NOBODY));
	mr = ibv_reg_mr(requester.pd, requester.buffer, settings.buffer_size, FULL_ACCESS);
	CHECK(!mr && errno == ENOMEM && !seteuid(0));
	EXPECT_LINE(LOG, "watching\\[%d\\]: refused: .*RLIMIT_MEMLOCK", getpid());
	EXPECT_LINE(LOG, "watching\\[%d\\]: refused reg_mr with -ENOMEM$", getpid());
}

TEST(no_receive_on_rc)
{
	settings.min_rnr_timer = 28;
	connect_pair();
	post(1, IBV_WR_SEND, 100);
	EXPECT_LINE(resource_of(&requester), "sq_waits_for receiver .*rnr_retries [1-9]");
	EXPECT_LINE(resource_of(&responder), "rq_waits_for retransmission .*rq_queued 0");
	EXPECT_LINE(statistic_of(&responder), "send_rnr_err [1-9]");
	EXPECT_LINE(TRACE, "rxe_rs_receive: rxe0 qp=%u RC_ACK .* nak=receiver-not-ready", requester.self.qpn);
	EXPECT_LINE(TRACE, "rxe_rs_retransmit: rxe0 qp=%u .* cause=receiver-not-ready", requester.self.qpn);
	post_receive(&responder, 2, 100);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	EXPECT_LINE(resource_of(&requester), "sq_waits_for nothing .*rnr_retries 0");
}

TEST(no_receive_on_ud)
{
	settings.type = IBV_QPT_UD;
	connect_pair();
	post(1, IBV_WR_SEND, 100);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
	EXPECT_LINE(statistic_of(&responder), "drop_no_receive [1-9]");
	EXPECT_LINE(LOG, "rxe1 qp %u: dropped 1: no receive is posted", responder.self.qpn);
}
