/* SPDX-License-Identifier: GPL-2.0 */
/* Raw packet QPs on top of the fixture: the requester sends frames, and the responder has rules. */
#ifndef FRAMES_H
#define FRAMES_H

#include <net/ethernet.h>
#include <netinet/in.h>

#include "../semantics/fixture.h"

#define LINK_MTU 9000
#define MAX_FRAME (LINK_MTU + 18)
/* For experiments. Nothing else on the link uses it, nor these two addresses. */
#define TEST_ETHER_TYPE 0x88b5
extern const uint8_t source_mac[ETH_ALEN], destination_mac[ETH_ALEN];

struct frame {
	size_t len;
	/* Where its headers start. */
	size_t network, transport;
	uint8_t bytes[MAX_FRAME + 1];
};

/* What a frame with IP headers is made from. */
struct flow_id {
	const char *source, *destination;
	uint8_t protocol;
	uint16_t source_port, destination_port;
	int vlan_tags;
};

struct frame plain_frame(size_t len);
struct frame ip_frame(struct flow_id id);
/* The sum of 16-bit words on which IP's checksums are built. */
uint16_t ones_complement_sum(uint32_t sum, const uint8_t *bytes, size_t len);

struct rule {
	struct ibv_flow_attr attr;
	uint8_t specs[512];
};

/* A rule for frames from source_mac. More specifications can be added. */
struct rule rule_for_tests(uint16_t priority);
void add_spec(struct rule *rule, const void *spec);
struct ibv_flow *attach(struct ibv_qp *qp, struct rule rule);

void make_ready(struct ibv_qp *qp);
void open_raw(struct endpoint *end, struct site site);
/* Opens the fixture's pair as raw packet QPs, ready and without rules. */
void open_raw_pair(void);

/* From the requester, which sees it complete. */
void send_frame(const struct frame *frame);
/* The endpoint's oldest receive, posted by post_receive() with the id 0, has got exactly this. */
void expect_frame(struct endpoint *end, const struct frame *frame);

/* A socket in the namespace of rxe0 or rxe1. */
int socket_on_side(int side, int domain, int type);

#endif
