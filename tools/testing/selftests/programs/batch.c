// SPDX-License-Identifier: GPL-2.0
/* A buffer starts with the arena that the peer's requests reach. Ours use the one after it. */
#include "batch.h"
#include "control.h"
#include "random.h"

#define GAP_BYTE 0xa5

struct batch {
	struct endpoint *end;
	const struct plan *mine, *theirs;
	size_t size, local_arena;
	uint8_t *pool;
	uint8_t *model; /* What the buffer must hold in the end. */
};

static size_t local_arena(const struct plan *theirs)
{
	return (theirs->remote_size + 63) & ~63ul;
}

size_t batch_buffer_size(const struct plan *mine, const struct plan *theirs)
{
	return local_arena(theirs) + mine->local_size;
}

static uint8_t *byte_at(uint8_t *arena, const struct layout *layout, uint32_t position)
{
	int i = 0;

	while (position >= layout->pieces[i].length)
		position -= layout->pieces[i++].length;
	return arena + layout->pieces[i].offset + position;
}

static void store(uint8_t *arena, const struct layout *layout, uint32_t skip, const void *data,
		  uint32_t size)
{
	for (int i = 0; size; i++) {
		uint32_t length = layout->pieces[i].length;
		uint32_t skipped = skip < length ? skip : length;
		uint32_t stored = size < length - skipped ? size : length - skipped;

		memcpy(arena + layout->pieces[i].offset + skipped, data, stored);
		data += stored;
		size -= stored;
		skip -= skipped;
	}
}

static void describe(const struct endpoint *end, size_t arena, const struct layout *layout,
		     struct ibv_sge *list)
{
	for (int i = 0; i < layout->count; i++)
		list[i] = (struct ibv_sge){
			.addr = (uintptr_t)end->buffer + arena + layout->pieces[i].offset,
			.length = layout->pieces[i].length,
			.lkey = end->mr->lkey,
		};
}

static uint32_t header_size(const struct endpoint *end)
{
	return end->settings.type == IBV_QPT_UD ? GRH_SIZE : 0;
}

static uint64_t atomic_result(const struct request *request)
{
	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return request->before + request->compare_add;
	return request->before == request->compare_add ? request->swap : request->before;
}

static void prepare_as_target(struct batch *batch, unsigned int index)
{
	const struct request *request = &batch->theirs->requests[index];
	const uint8_t *payload = batch->pool + request->pool_offset;
	struct endpoint *end = batch->end;

	if (is_atomic(request)) {
		store(end->buffer, &request->remote, 0, &request->before, 8);
		store(batch->model, &request->remote, 0, &(uint64_t){ atomic_result(request) }, 8);
		return;
	}
	store(batch->model, &request->remote, header_size(end), payload, request->size);
	if (request->opcode == IBV_WR_RDMA_READ)
		store(end->buffer, &request->remote, 0, payload, request->size);
	if (takes_receive(request)) {
		struct ibv_sge list[MAX_SGE];
		struct ibv_recv_wr *refused, wr = {
			.wr_id = index,
			.sg_list = list,
			.num_sge = is_send(request) ? request->remote.count : 0,
		};

		describe(end, 0, &request->remote, list);
		CHECK_EQ(ibv_post_recv(end->qp, &wr, &refused), 0);
	}
}

static void prepare_as_initiator(struct batch *batch, const struct request *request)
{
	const void *payload = batch->pool + request->pool_offset;

	if (is_atomic(request))
		payload = &request->before;
	else if (request->opcode != IBV_WR_RDMA_READ)
		store(batch->end->buffer + batch->local_arena, &request->local, 0, payload,
		      request->size);
	store(batch->model + batch->local_arena, &request->local, 0, payload, request->size);
}

static void aim(const struct endpoint *end, const struct request *request, struct ibv_send_wr *wr)
{
	uint64_t target = end->peer.buffer + request->remote.pieces[0].offset;

	if (end->settings.type == IBV_QPT_UD) {
		wr->wr.ud.ah = end->ah;
		wr->wr.ud.remote_qpn = end->peer.qpn;
		wr->wr.ud.remote_qkey = QKEY;
	} else if (is_atomic(request)) {
		wr->wr.atomic.remote_addr = target;
		wr->wr.atomic.rkey = end->peer.rkey;
		wr->wr.atomic.compare_add = request->compare_add;
		wr->wr.atomic.swap = request->swap;
	} else if (!is_send(request)) {
		wr->wr.rdma.remote_addr = target;
		wr->wr.rdma.rkey = end->peer.rkey;
	}
}

/* In lists of 1, 2, 3... requests, so that some arrive while the QP is busy. */
static void post_requests(struct batch *batch)
{
	unsigned int count = batch->mine->count, first = 0, list_length = 1;
	struct ibv_sge (*lists)[MAX_SGE] = calloc(count, sizeof(*lists));
	struct ibv_send_wr *wrs = calloc(count, sizeof(*wrs));

	CHECK(lists && wrs);
	for (unsigned int i = 0; i < count; i++) {
		const struct request *request = &batch->mine->requests[i];

		wrs[i] = (struct ibv_send_wr){
			.wr_id = i,
			.opcode = request->opcode,
			.send_flags = request->flags,
			.imm_data = request->immediate,
			.sg_list = lists[i],
			.num_sge = request->local.count,
		};
		describe(batch->end, batch->local_arena, &request->local, lists[i]);
		aim(batch->end, request, &wrs[i]);
		if (i + 1 < count && i + 1 < first + list_length) {
			wrs[i].next = &wrs[i + 1];
			continue;
		}
		endpoint_post(batch->end, &wrs[first]);
		first += list_length++;
	}
	free(wrs);
	free(lists);
}

static struct ibv_wc await_success(struct endpoint *end, struct queue *queue, unsigned int index,
				   const struct request *request)
{
	struct ibv_wc wc;

	WAIT_UNTIL(queue_poll(queue, &wc));
	if (wc.status)
		FAIL("%s %u (opcode %d, %u bytes): %s", queue == &end->sends ? "request" : "receive",
		     index, request->opcode, request->size, ibv_wc_status_str(wc.status));
	CHECK_EQ(wc.wr_id, index);
	CHECK_EQ(wc.qp_num, end->self.qpn);
	return wc;
}

static void check_request(struct batch *batch, unsigned int index)
{
	static const enum ibv_wc_opcode completions[] = {
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};
	const struct request *request = &batch->mine->requests[index];
	struct ibv_wc wc = await_success(batch->end, &batch->end->sends, index, request);

	CHECK_EQ(wc.opcode, completions[request->opcode]);
	if (request->opcode == IBV_WR_RDMA_READ || is_atomic(request))
		CHECK_EQ(wc.byte_len, request->size);
}

/* The GRH holds an IPv6 header, or an IPv4 header in its second half. */
static void check_grh(struct batch *batch, const struct layout *layout)
{
	const struct endpoint *end = batch->end;
	const uint8_t *source = end->peer.gid.raw, *destination = end->self.gid.raw;
	uint8_t grh[GRH_SIZE];

	for (int i = 0; i < GRH_SIZE; i++)
		grh[i] = *byte_at(end->buffer, layout, i);
	if (is_ipv4(end->peer.gid)) {
		CHECK_EQ(grh[20], 0x45);
		CHECK(!memcmp(grh + 32, source + 12, 4) && !memcmp(grh + 36, destination + 12, 4));
	} else {
		CHECK_EQ(grh[0] >> 4, 6);
		CHECK(!memcmp(grh + 8, source, 16) && !memcmp(grh + 24, destination, 16));
	}
	store(batch->model, layout, 0, grh, GRH_SIZE);
}

static void check_receive(struct batch *batch, unsigned int index)
{
	const struct request *request = &batch->theirs->requests[index];
	struct endpoint *end = batch->end;
	struct ibv_wc wc = await_success(end, &end->receives, index, request);

	CHECK_EQ(wc.opcode, is_send(request) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK_EQ(wc.byte_len, header_size(end) + request->size);
	CHECK_EQ(!!(wc.wc_flags & IBV_WC_WITH_IMM), has_immediate(request));
	if (has_immediate(request))
		CHECK_EQ(wc.imm_data, request->immediate);
	if (end->settings.type == IBV_QPT_UD) {
		CHECK(wc.wc_flags & IBV_WC_GRH);
		CHECK_EQ(wc.src_qp, end->peer.qpn);
		check_grh(batch, &request->remote);
	}
}

static void check_buffer(const struct batch *batch)
{
	const uint8_t *buffer = batch->end->buffer;
	size_t at = 0;

	if (!memcmp(buffer, batch->model, batch->size))
		return;
	while (buffer[at] == batch->model[at])
		at++;
	FAIL("byte %zu, in the %s's arena, is %#x, not %#x", at,
	     at < batch->local_arena ? "target" : "initiator", buffer[at], batch->model[at]);
}

void batch_run(struct endpoint *end, const struct plan *mine, const struct plan *theirs)
{
	size_t pool_size = POOL_SLACK + 8 +
			   (mine->largest > theirs->largest ? mine->largest : theirs->largest);
	struct batch batch = {
		.end = end,
		.mine = mine,
		.theirs = theirs,
		.size = batch_buffer_size(mine, theirs),
		.local_arena = local_arena(theirs),
	};
	struct ibv_wc wc;

	CHECK((batch.pool = malloc(pool_size)) && (batch.model = malloc(batch.size)));
	random_fill(0, batch.pool, pool_size);
	memset(batch.model, GAP_BYTE, batch.size);
	memset(end->buffer, GAP_BYTE, batch.size);
	for (unsigned int i = 0; i < theirs->count; i++)
		prepare_as_target(&batch, i);
	for (unsigned int i = 0; i < mine->count; i++)
		prepare_as_initiator(&batch, &mine->requests[i]);

	control_barrier();
	post_requests(&batch);
	for (unsigned int i = 0; i < mine->count; i++)
		if (mine->requests[i].flags & IBV_SEND_SIGNALED)
			check_request(&batch, i);
	for (unsigned int i = 0; i < theirs->count; i++)
		if (takes_receive(&theirs->requests[i]))
			check_receive(&batch, i);
	control_barrier();

	CHECK(!queue_poll(&end->sends, &wc) && !queue_poll(&end->receives, &wc));
	check_buffer(&batch);
	free(batch.model);
	free(batch.pool);
}
