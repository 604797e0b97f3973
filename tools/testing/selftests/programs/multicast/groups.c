// SPDX-License-Identifier: GPL-2.0
/* Datagrams to a group, of the same IP version as the sites' GIDs. */
#include <unistd.h>

#include "../random.h"
#include "../fixture/fixture.h"

static void send_to_group(uint32_t size)
{
	random_fill(size, requester.buffer, size);
	post(size, IBV_WR_SEND, size);
	expect_completion(&requester.sends, size, IBV_WC_SUCCESS);
}

static void expect_copy(struct endpoint *member, uint32_t size)
{
	struct ibv_wc wc = expect_completion(&member->receives, 0, IBV_WC_SUCCESS);

	CHECK_EQ(wc.byte_len, GRH_SIZE + size);
	CHECK_EQ(wc.src_qp, requester.self.qpn);
	CHECK_EQ(wc.sl, is_ipv4(requester.self.gid) ? 2 : 1); /* As on NICs, the IP version. */
	CHECK(!memcmp(member->buffer + GRH_SIZE, requester.buffer, size));
	post_receive(member, 0, settings.buffer_size);
}

/* For a script that looks at the netdevs meanwhile, and then kills this. */
TEST(stay_attached)
{
	union ibv_gid group = connect_to_group();

	CHECK_EQ(ibv_attach_mcast(responder.qp, &group, 0), 0);
	pause();
}

/* The RDMA core tells attachments apart by their LIDs, which mean nothing on Ethernet. */
TEST(a_group_stays_until_its_last_lid_is_detached)
{
	union ibv_gid group = connect_to_group();

	post_receive(&responder, 0, settings.buffer_size);
	for (int lid = 0; lid < 3; lid++)
		CHECK_EQ(ibv_attach_mcast(responder.qp, &group, lid), 0);
	CHECK_EQ(ibv_detach_mcast(responder.qp, &group, 0), 0);
	send_to_group(64);
	expect_copy(&responder, 64);
	expect_no_completion(&responder.receives);
	/* The other two are left to the end of the process. */
}

TEST(each_member_gets_one_copy)
{
	struct endpoint members[2];
	union ibv_gid group = connect_to_group();
	uint64_t sent, received, unicast, count = 0;

	post_receive(&responder, 0, settings.buffer_size);
	for (int i = 0; i < 2; i++) {
		endpoint_open(&members[i], sites[1], &settings);
		endpoint_connect(&members[i], requester.self);
		post_receive(&members[i], 0, settings.buffer_size);
		CHECK_EQ(ibv_attach_mcast(members[i].qp, &group, 0), 0);
	}
	sent = port_counter(&requester, "multicast_xmit_packets");
	received = port_counter(&responder, "multicast_rcv_packets");
	unicast = port_counter(&requester, "unicast_xmit_packets");
	for (uint32_t size = 1; size <= 1024; size = 3 * size + 2, count++) {
		send_to_group(size);
		expect_copy(&members[0], size);
		expect_copy(&members[1], size);
	}
	WAIT_UNTIL(port_counter(&requester, "multicast_xmit_packets") == sent + count);
	WAIT_UNTIL(port_counter(&responder, "multicast_rcv_packets") == received + 2 * count);
	CHECK_EQ(port_counter(&requester, "unicast_xmit_packets"), unicast);
	CHECK_EQ(ibv_detach_mcast(members[0].qp, &group, 0), 0);
	send_to_group(1024);
	expect_copy(&members[1], 1024);
	expect_no_completion(&members[0].receives);
	expect_no_completion(&members[1].receives);
	expect_no_completion(&responder.receives);
}
