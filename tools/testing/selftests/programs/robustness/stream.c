// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>

#include "../random.h"
#include "../tagged.h"
#include "../fixture/inbox.h"
#include "stream.h"

/* Both buffers: the same constant pool, a slot for each transfer, its headers, and a counter. */
#define POOL 65536
#define SLOT 32768
#define SLOT_AT(index) (POOL + (index) * SLOT)
#define HEADERS_AT(index) (SLOT_AT(BURST) + (index) * 128)
#define COUNTER_AT HEADERS_AT(BURST)
#define BUFFER_SIZE (COUNTER_AT + 8)

/* After this long, what is missing of an unreliable burst counts as lost. */
#define LOSS_SECONDS 0.05

static bool is_reliable(const struct stream *stream)
{
	return stream->to.transport != UC && stream->to.transport != UD;
}

static void note(struct stream *stream, int error)
{
	if (error && !stream->broken)
		stream->broken = strerror(error);
}

void stream_reconnect(struct stream *stream)
{
	struct endpoint *from = &stream->from, *to = &stream->to.end;

	/* Packets of the previous connection may still be on their way. */
	from->self.psn = to->self.psn = (from->self.psn + 0x10000) & 0xffffff;
	move_to(from, IBV_QPS_RESET);
	connect_anew(to, from->self);
	connect_anew(from, to->self);
	stream->additions = *(uint64_t *)(to->buffer + COUNTER_AT);
	stream->in_burst = false;
	stream->broken = NULL;
	stream->last_progress = now();
	for (int i = 0; i < BURST && !is_reliable(stream); i++)
		CHECK_EQ(target_offer(&stream->to, i, SLOT_AT(i), SLOT), 0);
}

void stream_open(struct stream *stream, enum transport transport, uint64_t seed)
{
	*stream = (struct stream){ .random = seed };
	settings.buffer_size = BUFFER_SIZE;
	settings.depth = 2 * BURST;
	settings.mtu = seed % 2 ? IBV_MTU_1024 : IBV_MTU_4096;
	open_for(&stream->from, sites[0], transport);
	target_open(&stream->to, sites[1], transport);
	if (transport == XRC)
		become_initiator(&stream->from);
	random_fill(seed, stream->from.buffer, POOL);
	memcpy(stream->to.end.buffer, stream->from.buffer, POOL);
	stream->from.self.psn -= 0x10000; /* The first connection crosses the wrap. */
	stream_reconnect(stream);
}

void stream_close(struct stream *stream)
{
	endpoint_close(&stream->from);
	target_close(&stream->to);
}

static struct transfer choose_transfer(struct stream *stream)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	uint32_t mtu = 128 << stream->from.settings.mtu;
	uint32_t room = stream->to.transport == UD ? mtu : is_reliable(stream) ? SLOT : 3 * mtu;
	struct transfer transfer = { .opcode = opcodes[random_below(&stream->random, 4)] };

	transfer.source = random_below(&stream->random, POOL - SLOT);
	transfer.size = 1 + random_below(&stream->random, random_below(&stream->random, 3) ? room : 99);
	if (!is_reliable(stream))
		transfer.opcode = IBV_WR_SEND_WITH_IMM;
	else if (stream->to.transport == TAGGED)
		transfer.opcode = IBV_WR_SEND;
	else if (transfer.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		transfer.size = 8;
	return transfer;
}

/* Puts the headers before the data, or for every other transfer has the target READ the data. */
static void add_tag(struct stream *stream, int index, struct ibv_send_wr *wr)
{
	struct endpoint *from = &stream->from;
	struct ibv_tmh *tmh = (void *)(from->buffer + HEADERS_AT(index));
	struct ibv_sge data = wr->sg_list[0], fin = { (uintptr_t)tmh + 64, 64, data.lkey };
	struct ibv_recv_wr *refused, receive = { .sg_list = &fin, .num_sge = 1 };

	*tmh = (struct ibv_tmh){ index % 2 ? IBV_TMH_RNDV : IBV_TMH_EAGER, .tag = htobe64(index) };
	wr->sg_list[0] = (struct ibv_sge){ (uintptr_t)tmh, sizeof(*tmh), data.lkey };
	if (tmh->opcode == IBV_TMH_EAGER) {
		wr->sg_list[wr->num_sge++] = data;
		return;
	}
	*(struct ibv_rvh *)(tmh + 1) = (struct ibv_rvh){
		htobe64(data.addr), htobe32(from->self.rkey), htobe32(data.length),
	};
	wr->sg_list[0].length += sizeof(struct ibv_rvh);
	note(stream, ibv_post_recv(from->qp, &receive, &refused));
	stream->fins_due++;
}

static void build_request(struct stream *stream, int index, struct ibv_send_wr *wr)
{
	struct transfer *transfer = &stream->transfers[index];
	struct endpoint *from = &stream->from, *to = &stream->to.end;
	uint32_t local = transfer->source, remote = SLOT_AT(index);

	if (transfer->opcode == IBV_WR_RDMA_READ || transfer->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		local = SLOT_AT(index), remote = transfer->source;
	wr->sg_list[0] = (struct ibv_sge){ from->self.buffer + local, transfer->size, from->mr->lkey };
	wr->opcode = transfer->opcode;
	wr->imm_data = transfer->source;
	wr->qp_type.xrc.remote_srqn = stream->to.srq_number;
	if (stream->to.transport == UD) {
		wr->wr.ud.ah = from->ah;
		wr->wr.ud.remote_qpn = to->self.qpn;
		wr->wr.ud.remote_qkey = QKEY;
	} else if (transfer->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = to->self.buffer + COUNTER_AT;
		wr->wr.atomic.rkey = to->self.rkey;
		wr->wr.atomic.compare_add = 1;
	} else {
		wr->wr.rdma.remote_addr = to->self.buffer + remote;
		wr->wr.rdma.rkey = to->self.rkey;
	}
	if (stream->to.transport == TAGGED)
		add_tag(stream, index, wr);
}

static uint8_t *destination(struct stream *stream, int index)
{
	enum ibv_wr_opcode opcode = stream->transfers[index].opcode;
	bool fetches = opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

	return (fetches ? stream->from.buffer : stream->to.end.buffer) + SLOT_AT(index);
}

static void start_burst(struct stream *stream)
{
	struct ibv_send_wr wrs[BURST], *refused;
	struct ibv_sge sges[BURST][2];

	stream->sends_due = BURST;
	stream->receives_due = stream->fins_due = 0;
	for (int i = 0; i < BURST; i++) {
		struct transfer *transfer = &stream->transfers[i];

		*transfer = choose_transfer(stream);
		if (stream->to.transport == ON_DEMAND)
			CHECK(!madvise(destination(stream, i), SLOT, MADV_DONTNEED));
		else if (is_reliable(stream))
			memset(destination(stream, i), 0, transfer->size);
		if (transfer->opcode == IBV_WR_SEND)
			note(stream, target_offer(&stream->to, i, SLOT_AT(i), SLOT));
		stream->receives_due += transfer->opcode == IBV_WR_SEND || !is_reliable(stream);
		wrs[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = i + 1 < BURST ? &wrs[i + 1] : NULL,
			.sg_list = sges[i],
			.num_sge = 1,
			.send_flags = IBV_SEND_SIGNALED,
		};
		build_request(stream, i, &wrs[i]);
	}
	note(stream, ibv_post_send(stream->from.qp, wrs, &refused));
	stream->in_burst = true;
	stream->burst_start = now();
}

static void check_data(struct stream *stream, const uint8_t *data, uint32_t source, uint32_t size)
{
	if (source + size > POOL || memcmp(data, stream->from.buffer + source, size))
		FAIL("%s: wrong data in burst %lu", transport_names[stream->to.transport],
		     stream->bursts);
	stream->bytes += size;
	stream->last_progress = now();
}

static void check_burst(struct stream *stream)
{
	for (int i = 0; i < BURST; i++) {
		struct transfer *transfer = &stream->transfers[i];

		if (transfer->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			CHECK_EQ(*(uint64_t *)destination(stream, i), stream->additions++);
		else
			check_data(stream, destination(stream, i), transfer->source, transfer->size);
	}
}

static bool next_success(struct stream *stream, struct queue *queue, struct ibv_wc *wc)
{
	if (stream->broken || !queue_poll(queue, wc))
		return false;
	if (wc->status != IBV_WC_SUCCESS)
		stream->broken = ibv_wc_status_str(wc->status);
	return !stream->broken;
}

static void take_receive(struct stream *stream, const struct ibv_wc *wc)
{
	uint32_t header = stream->to.transport == UD ? GRH_SIZE : 0;

	if (stream->to.transport == TAGGED && !(wc->wc_flags & IBV_WC_TM_DATA_VALID))
		return;
	stream->receives_due--;
	if (is_reliable(stream)) {
		CHECK(stream->receives_due >= 0);
		CHECK_EQ(wc->byte_len, stream->transfers[wc->wr_id].size);
		return;
	}
	check_data(stream, stream->to.end.buffer + SLOT_AT(wc->wr_id) + header, wc->imm_data,
		   wc->byte_len - header);
	note(stream, target_offer(&stream->to, wc->wr_id, SLOT_AT(wc->wr_id), SLOT));
}

static bool burst_is_over(struct stream *stream)
{
	bool lost = !is_reliable(stream) && now() > stream->burst_start + LOSS_SECONDS;

	return !stream->sends_due && !stream->fins_due && (stream->receives_due <= 0 || lost);
}

void stream_step(struct stream *stream)
{
	struct ibv_wc wc;

	while (next_success(stream, &stream->from.sends, &wc))
		CHECK_EQ(wc.wr_id, BURST - stream->sends_due--);
	while (next_success(stream, &stream->from.receives, &wc))
		stream->fins_due--;
	while (next_success(stream, &stream->to.end.receives, &wc))
		take_receive(stream, &wc);
	if (stream->broken || (stream->in_burst && !burst_is_over(stream)))
		return;
	if (stream->in_burst && is_reliable(stream))
		check_burst(stream);
	stream->bursts += stream->in_burst && (is_reliable(stream) || stream->receives_due < BURST);
	start_burst(stream);
}

void streams_run(struct stream *streams, int count, unsigned int bursts)
{
	uint64_t goals[count];

	for (int i = 0; i < count; i++) {
		goals[i] = streams[i].bursts + bursts;
		streams[i].last_progress = now();
	}
	for (int unfinished = count; unfinished; usleep(200)) {
		unfinished = 0;
		for (int i = 0; i < count; i++) {
			struct stream *stream = &streams[i];

			if (stream->bursts >= goals[i])
				continue;
			unfinished++;
			stream_step(stream);
			if (stream->broken || now() > stream->last_progress + PATIENCE_SECONDS)
				FAIL("%s: %s in burst %lu", transport_names[stream->to.transport],
				     stream->broken ?: "a stall", stream->bursts);
		}
	}
}
