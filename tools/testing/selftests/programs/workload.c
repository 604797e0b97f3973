// SPDX-License-Identifier: GPL-2.0
#include "random.h"
#include "workload.h"

#define ONLY(opcode) (1u << IBV_WR_##opcode)
#define SENDS (ONLY(SEND) | ONLY(SEND_WITH_IMM))
#define WRITES (ONLY(RDMA_WRITE) | ONLY(RDMA_WRITE_WITH_IMM))
#define ATOMICS (ONLY(ATOMIC_CMP_AND_SWP) | ONLY(ATOMIC_FETCH_AND_ADD))
#define EVERYTHING (SENDS | WRITES | ONLY(RDMA_READ) | ATOMICS)

#define EDGES 12

const struct workload workloads[] = {
	{ "send", IBV_QPT_RC, ONLY(SEND), SIZES_EDGES, EDGES, 1 },
	{ "send_imm", IBV_QPT_RC, ONLY(SEND_WITH_IMM), SIZES_EDGES, EDGES, 1 },
	{ "write", IBV_QPT_RC, ONLY(RDMA_WRITE), SIZES_EDGES, EDGES, 1 },
	{ "write_imm", IBV_QPT_RC, ONLY(RDMA_WRITE_WITH_IMM), SIZES_EDGES, EDGES, 1 },
	{ "read", IBV_QPT_RC, ONLY(RDMA_READ), SIZES_EDGES, EDGES, 1 },
	{ "atomic", IBV_QPT_RC, ATOMICS, SIZES_SMALL, 16, 1 },
	{ "inline", IBV_QPT_RC, SENDS | WRITES, SIZES_INLINE, 24, 1 },
	{ "mixed", IBV_QPT_RC, EVERYTHING, SIZES_RANDOM, 28, 2 },
	{ "deep", IBV_QPT_RC, EVERYTHING, SIZES_SMALL, 1000, 2 },
	{ "large", IBV_QPT_RC, ONLY(SEND) | ONLY(RDMA_WRITE) | ONLY(RDMA_READ), SIZES_LARGE, 3, 1 },
	{ "ud", IBV_QPT_UD, SENDS, SIZES_EDGES, EDGES, 2 },
	{ "ud_inline", IBV_QPT_UD, SENDS, SIZES_INLINE, 16, 1 },
	{ "uc_send", IBV_QPT_UC, SENDS, SIZES_EDGES, EDGES, 1 },
	{ "uc_write", IBV_QPT_UC, WRITES, SIZES_EDGES, EDGES, 1 },
	{ "read_nonempty", IBV_QPT_RC, ONLY(RDMA_READ), SIZES_NONEMPTY_EDGES, EDGES - 1, 1 },
	{},
};

static enum ibv_wr_opcode nth_opcode(unsigned int opcodes, unsigned int n)
{
	for (n %= __builtin_popcount(opcodes); n; n--)
		opcodes &= opcodes - 1;
	return __builtin_ctz(opcodes);
}

static uint32_t choose_size(enum sizes sizes, unsigned int index, uint32_t mtu, uint64_t *random)
{
	const uint32_t edges[EDGES] = {
		0, 1, 2, 3, 4, mtu - 1, mtu, mtu + 1, 2 * mtu, 2 * mtu + 2, 3 * mtu - 1, 6 * mtu,
	};

	switch (sizes) {
	case SIZES_EDGES:
		return edges[index % EDGES];
	case SIZES_NONEMPTY_EDGES:
		return edges[1 + index % (EDGES - 1)];
	case SIZES_RANDOM:
		return random_below(random, 24 * mtu);
	case SIZES_INLINE:
		return index < 2 ? index * MAX_INLINE : random_below(random, MAX_INLINE);
	case SIZES_SMALL:
		return random_below(random, 300);
	default:
		return (2 << 20) + random_below(random, 2 << 20);
	}
}

/* Cuts @size bytes into @count pieces with gaps between them, which must stay untouched. */
static struct layout scatter(uint32_t size, int count, bool equal, uint32_t *arena,
			     uint64_t *random)
{
	struct layout layout;

	while (equal && count && size % count)
		count--;
	layout.count = count;
	for (int i = 0; i < count; i++) {
		uint32_t length = equal || i == count - 1 ? size / (count - i) :
							    random_below(random, size + 1);

		layout.pieces[i].offset = *arena + random_below(random, 16);
		layout.pieces[i].length = length;
		*arena = layout.pieces[i].offset + length + 1;
		size -= length;
	}
	return layout;
}

static struct layout aligned_word(uint32_t *arena)
{
	uint32_t offset = (*arena + 7) & ~7u;

	*arena = offset + 9;
	return (struct layout){ .count = 1, .pieces = { { offset, 8 } } };
}

static int choose_piece_count(uint32_t size, uint64_t *random)
{
	if (!size)
		return random_below(random, 2);
	return random_below(random, 2) ? 1 : 1 + random_below(random, MAX_SGE);
}

static void plan_atomic(struct plan *plan, struct request *request, uint64_t *random)
{
	request->size = 8;
	request->before = random_next(random);
	request->compare_add = random_below(random, 2) ? request->before : random_next(random);
	request->swap = random_next(random);
	request->local = aligned_word(&plan->local_size);
	request->remote = aligned_word(&plan->remote_size);
}

static void plan_transfer(struct plan *plan, struct request *request, uint32_t header,
			  bool equal_sges, uint64_t *random)
{
	uint32_t room = request->size;
	int pieces = 1;

	request->pool_offset = random_below(random, POOL_SLACK);
	request->immediate = random_next(random);
	request->local = scatter(room, choose_piece_count(room, random), equal_sges,
				 &plan->local_size, random);
	if (is_send(request)) {
		room += header + random_below(random, 2) * random_below(random, 100);
		pieces = choose_piece_count(room, random);
	}
	request->remote = scatter(room, pieces, false, &plan->remote_size, random);
}

struct plan plan_batch(const struct workload *workload, uint32_t mtu, bool equal_sges,
		       uint64_t seed)
{
	struct plan plan = { .count = workload->requests };
	bool datagram = workload->type == IBV_QPT_UD;

	CHECK(plan.requests = calloc(plan.count, sizeof(*plan.requests)));
	for (unsigned int i = 0; i < plan.count; i++) {
		struct request *request = &plan.requests[i];
		/* Each opcode once, then any order. */
		bool in_turn = i < (unsigned int)__builtin_popcount(workload->opcodes);

		request->opcode = nth_opcode(workload->opcodes, in_turn ? i : random_next(&seed));
		request->size = choose_size(workload->sizes, i, mtu, &seed);
		if (datagram && request->size > mtu)
			request->size %= mtu;
		if (i == plan.count - 1 || random_below(&seed, 2))
			request->flags |= IBV_SEND_SIGNALED;
		if (workload->sizes == SIZES_INLINE)
			request->flags |= IBV_SEND_INLINE;
		if (is_atomic(request))
			plan_atomic(&plan, request, &seed);
		else
			plan_transfer(&plan, request, datagram ? GRH_SIZE : 0, equal_sges, &seed);
		if (request->size > plan.largest)
			plan.largest = request->size;
	}
	return plan;
}
