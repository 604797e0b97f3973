/* SPDX-License-Identifier: GPL-2.0 */
/* One end of a connection: a QP with its CQs and a registered buffer. Failures are fatal. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include <infiniband/verbs.h>

#include "check.h"

#define MAX_SGE 8
#define MAX_INLINE 200
#define QKEY 0x11223344
#define GRH_SIZE 40
#define HOP_LIMIT 64
#define TRAFFIC_CLASS 0x68
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

struct site {
	const char *device;
	int gid_index;
};

struct settings {
	enum ibv_qp_type type;
	bool extended; /* Post and poll through ibv_qp_ex and ibv_cq_ex. */
	bool signal_all;
	enum ibv_mtu mtu;
	unsigned int depth, sges, inline_size, cq_size, access, psn;
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer, sl, rd_atomic;
	size_t buffer_size;
};

/* What the other end needs to know. */
struct address {
	union ibv_gid gid;
	uint64_t buffer;
	uint32_t rkey, qpn, psn;
};

struct queue {
	struct ibv_cq *cq;
	struct ibv_cq_ex *extended;
};

struct endpoint {
	struct site site;
	struct settings settings;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct queue sends, receives;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct address self, peer;
};

extern const struct settings default_settings;

void endpoint_open(struct endpoint *end, struct site site, const struct settings *settings);
void endpoint_close(struct endpoint *end);

/* Fills in a valid request for the step from @from to @to, and returns its mask. */
int endpoint_transition(const struct endpoint *end, enum ibv_qp_state from, enum ibv_qp_state to,
			struct ibv_qp_attr *attr);
/* Takes a QP in RESET the regular way to @state. From RTR on, this needs end->peer. */
void endpoint_advance(struct endpoint *end, enum ibv_qp_state state);
void endpoint_connect(struct endpoint *end, struct address peer);

void endpoint_post(struct endpoint *end, struct ibv_send_wr *list);
bool queue_poll(struct queue *queue, struct ibv_wc *wc);

bool is_ipv4(union ibv_gid gid);

#endif
