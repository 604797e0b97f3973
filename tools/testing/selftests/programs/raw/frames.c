// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>

#include "../random.h"
#include "frames.h"

#define PAYLOAD_LEN 40

const uint8_t source_mac[ETH_ALEN] = { 2, 0x11, 0x22, 0x33, 0x44, 0x55 };
const uint8_t destination_mac[ETH_ALEN] = { 2, 0x66, 0x77, 0x88, 0x99, 0xaa };

static void append(struct frame *frame, const void *bytes, size_t len)
{
	memcpy(frame->bytes + frame->len, bytes, len);
	frame->len += len;
}

static void append_word(struct frame *frame, uint16_t value)
{
	append(frame, &(uint16_t){ htons(value) }, 2);
}

static struct frame addressed_frame(size_t random_len)
{
	struct frame frame = {};

	random_fill(random_len, frame.bytes, random_len);
	append(&frame, destination_mac, ETH_ALEN);
	append(&frame, source_mac, ETH_ALEN);
	return frame;
}

struct frame plain_frame(size_t len)
{
	struct frame frame = addressed_frame(len);

	append_word(&frame, TEST_ETHER_TYPE);
	frame.len = len;
	return frame;
}

uint16_t ones_complement_sum(uint32_t sum, const uint8_t *bytes, size_t len)
{
	for (size_t at = 0; at < len; at++)
		sum += bytes[at] << (at % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

/* The traffic class is 0x28, the hop limit 61, the flow label 0x12345, and DF is set. */
struct frame ip_frame(struct flow_id id)
{
	bool ipv6 = strchr(id.source, ':');
	struct frame frame = addressed_frame(256);
	uint8_t address[16];

	for (int tag = id.vlan_tags; tag > 0; tag--) {
		append_word(&frame, tag > 1 ? ETH_P_8021AD : ETH_P_8021Q);
		append_word(&frame, 0xa100 + tag);
	}
	append_word(&frame, ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	frame.network = frame.len;
	if (ipv6)
		append(&frame, (uint8_t[]){ 0x62, 0x81, 0x23, 0x45, 0, PAYLOAD_LEN, id.protocol, 61 }, 8);
	else
		append(&frame, (uint8_t[]){ 0x45, 0x28, 0, 20 + PAYLOAD_LEN, 0, 0, 0x40, 0, 61,
					    id.protocol, 0, 0 }, 12);
	for (int end = 0; end < 2; end++) {
		CHECK(inet_pton(ipv6 ? AF_INET6 : AF_INET, end ? id.destination : id.source, address));
		append(&frame, address, ipv6 ? 16 : 4);
	}
	if (!ipv6) {
		uint16_t checksum = htons(~ones_complement_sum(0, frame.bytes + frame.network, 20));

		memcpy(frame.bytes + frame.network + 10, &checksum, 2);
	}
	frame.transport = frame.len;
	append_word(&frame, id.source_port);
	append_word(&frame, id.destination_port);
	append_word(&frame, PAYLOAD_LEN);
	append_word(&frame, 0);
	frame.len = frame.transport + PAYLOAD_LEN;
	return frame;
}

struct rule rule_for_tests(uint16_t priority)
{
	struct rule rule = { .attr = { .size = sizeof(rule.attr), .priority = priority, .port = 1 } };
	struct ibv_flow_spec_eth spec = { .type = IBV_FLOW_SPEC_ETH, .size = sizeof(spec) };

	/* Not the last byte, so that a test can vary that. */
	memcpy(spec.val.src_mac, source_mac, ETH_ALEN);
	memset(spec.mask.src_mac, 0xff, ETH_ALEN - 1);
	add_spec(&rule, &spec);
	return rule;
}

void add_spec(struct rule *rule, const void *spec)
{
	uint16_t size = ((const struct ibv_flow_spec_action_drop *)spec)->size;

	memcpy((uint8_t *)rule + rule->attr.size, spec, size);
	rule->attr.size += size;
	rule->attr.num_of_specs++;
}

struct ibv_flow *attach(struct ibv_qp *qp, struct rule rule)
{
	struct ibv_flow *flow;

	CHECK(flow = ibv_create_flow(qp, &rule.attr));
	return flow;
}

void make_ready(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT), 0);
	while (attr.qp_state++ != IBV_QPS_RTS)
		CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE), 0);
}

void open_raw(struct endpoint *end, struct site site)
{
	settings.type = IBV_QPT_RAW_PACKET;
	endpoint_open(end, site, &settings);
	make_ready(end->qp);
}

void open_raw_pair(void)
{
	open_raw(&requester, sites[0]);
	open_raw(&responder, sites[1]);
}

void send_frame(const struct frame *frame)
{
	memcpy(requester.buffer, frame->bytes, frame->len);
	post(1, IBV_WR_SEND, frame->len);
	expect_completion(&requester.sends, 1, IBV_WC_SUCCESS);
}

void expect_frame(struct endpoint *end, const struct frame *frame)
{
	struct ibv_wc wc = expect_completion(&end->receives, 0, IBV_WC_SUCCESS);

	CHECK_EQ(wc.opcode, IBV_WC_RECV);
	CHECK_EQ(wc.qp_num, end->qp->qp_num);
	CHECK_EQ(wc.byte_len, frame->len);
	CHECK(!memcmp(end->buffer, frame->bytes, frame->len));
}

int socket_on_side(int side, int domain, int type)
{
	int namespace = open(side ? "/run/netns/ns1" : "/run/netns/ns0", O_RDONLY), fd;

	CHECK_EQ(setns(namespace, CLONE_NEWNET), 0);
	close(namespace);
	CHECK((fd = socket(domain, type, 0)) >= 0);
	return fd;
}
