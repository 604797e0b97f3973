/* SPDX-License-Identifier: GPL-2.0 */
/* Plans batches of requests. A plan depends only on its arguments, so both ends can make it. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "endpoint.h"

/* Payloads are slices of one pool of random bytes; they start within this many bytes. */
#define POOL_SLACK 65536

enum sizes {
	SIZES_EDGES, /* Around zero, the pad and the multiples of the MTU. */
	SIZES_NONEMPTY_EDGES,
	SIZES_RANDOM,
	SIZES_INLINE,
	SIZES_SMALL,
	SIZES_LARGE,
};

struct workload {
	const char *name;
	enum ibv_qp_type type;
	unsigned int opcodes; /* A bit for each ibv_wr_opcode. */
	enum sizes sizes;
	unsigned int requests, batches;
};

/* Scattered bytes. Offsets count from the start of an arena. */
struct layout {
	int count;
	struct {
		uint32_t offset, length;
	} pieces[MAX_SGE];
};

struct request {
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	uint32_t size, pool_offset, immediate;
	uint64_t before, compare_add, swap; /* Atomics. */
	struct layout local, remote;
};

struct plan {
	unsigned int count;
	struct request *requests;
	uint32_t local_size, remote_size; /* Of the two arenas. */
	uint32_t largest;
};

/* Ends with an entry that has no name. */
extern const struct workload workloads[];

/*
 * With @equal_sges, the SGEs of a request have one length. The stock provider's
 * ibv_wr_set_sge_list() takes every SGE to be as long as the first.
 */
struct plan plan_batch(const struct workload *workload, uint32_t mtu, bool equal_sges,
		       uint64_t seed);

static inline bool is_atomic(const struct request *request)
{
	return request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool is_send(const struct request *request)
{
	return request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM;
}

static inline bool has_immediate(const struct request *request)
{
	return request->opcode == IBV_WR_SEND_WITH_IMM ||
	       request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline bool takes_receive(const struct request *request)
{
	return is_send(request) || has_immediate(request);
}

#endif
