// SPDX-License-Identifier: GPL-2.0
#include <netinet/in.h>
#include <sys/mman.h>

#include "endpoint.h"

char check_context[256];

const struct settings default_settings = {
	.type = IBV_QPT_RC,
	.mtu = IBV_MTU_1024,
	.depth = 64,
	.sges = MAX_SGE,
	.inline_size = MAX_INLINE,
	.cq_size = 128,
	.access = REMOTE_ACCESS,
	.psn = 0xfffffa, /* Every test crosses the wrap. */
	.timeout = 18,
	.retry_cnt = 7,
	.rnr_retry = 7,
	.min_rnr_timer = 14,
	.rd_atomic = 4,
	.buffer_size = 1 << 20,
};

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	CHECK(devices);
	for (int i = 0; devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			context = ibv_open_device(devices[i]);
	if (!context)
		FAIL("cannot open %s", name);
	ibv_free_device_list(devices);
	return context;
}

static void create_queue(struct endpoint *end, struct queue *queue)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = end->settings.cq_size,
		.channel = end->channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
			    IBV_WC_EX_WITH_SRC_QP,
	};

	if (end->settings.extended) {
		CHECK(queue->extended = ibv_create_cq_ex(end->context, &attr));
		queue->cq = ibv_cq_ex_to_cq(queue->extended);
	} else {
		CHECK(queue->cq = ibv_create_cq(end->context, attr.cqe, NULL, end->channel, 0));
	}
}

static void create_qp(struct endpoint *end)
{
	const struct settings *settings = &end->settings;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->sends.cq,
		.recv_cq = end->receives.cq,
		.cap = { settings->depth, settings->depth, settings->sges, settings->sges,
			 settings->inline_size },
		.qp_type = settings->type,
		.sq_sig_all = settings->signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
	};

	if (settings->extended) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	}
	if (settings->extended && settings->type == IBV_QPT_RC)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
				       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
				       IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
				       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	CHECK(end->qp = ibv_create_qp_ex(end->context, &attr));
	end->cap = attr.cap;
}

void endpoint_open(struct endpoint *end, struct site site, const struct settings *settings)
{
	*end = (struct endpoint){ .site = site, .settings = *settings };
	end->context = open_device(site.device);
	CHECK(end->pd = ibv_alloc_pd(end->context));
	CHECK(end->channel = ibv_create_comp_channel(end->context));
	create_queue(end, &end->sends);
	create_queue(end, &end->receives);
	create_qp(end);
	end->buffer = mmap(NULL, settings->buffer_size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(end->buffer != MAP_FAILED);
	CHECK(end->mr = ibv_reg_mr(end->pd, end->buffer, settings->buffer_size, FULL_ACCESS));
	end->self = (struct address){
		.buffer = (uintptr_t)end->buffer,
		.rkey = end->mr->rkey,
		.qpn = end->qp->qp_num,
		.psn = settings->psn,
	};
	CHECK_EQ(ibv_query_gid(end->context, 1, site.gid_index, &end->self.gid), 0);
}

void endpoint_close(struct endpoint *end)
{
	if (end->qp)
		CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	if (end->ah)
		CHECK_EQ(ibv_destroy_ah(end->ah), 0);
	CHECK_EQ(ibv_dereg_mr(end->mr), 0);
	CHECK_EQ(ibv_destroy_cq(end->sends.cq), 0);
	CHECK_EQ(ibv_destroy_cq(end->receives.cq), 0);
	CHECK_EQ(ibv_destroy_comp_channel(end->channel), 0);
	CHECK_EQ(ibv_dealloc_pd(end->pd), 0);
	CHECK_EQ(ibv_close_device(end->context), 0);
	munmap(end->buffer, end->settings.buffer_size);
}

static struct ibv_ah_attr path_to_peer(const struct endpoint *end)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.sl = end->settings.sl,
		.port_num = 1,
		.grh.dgid = end->peer.gid,
		.grh.sgid_index = end->site.gid_index,
		.grh.hop_limit = HOP_LIMIT,
		.grh.traffic_class = TRAFFIC_CLASS,
	};
}

int endpoint_transition(const struct endpoint *end, enum ibv_qp_state from, enum ibv_qp_state to,
			struct ibv_qp_attr *attr)
{
	const struct settings *settings = &end->settings;
	bool reliable = settings->type == IBV_QPT_RC;
	bool connected = reliable || settings->type == IBV_QPT_UC;
	int mask = IBV_QP_STATE;

	*attr = (struct ibv_qp_attr){
		.qp_state = to,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = settings->access,
		.path_mtu = settings->mtu,
		.ah_attr = path_to_peer(end),
		.dest_qp_num = end->peer.qpn,
		.rq_psn = end->peer.psn,
		.sq_psn = end->self.psn,
		.max_dest_rd_atomic = settings->rd_atomic,
		.max_rd_atomic = settings->rd_atomic,
		.min_rnr_timer = settings->min_rnr_timer,
		.timeout = settings->timeout,
		.retry_cnt = settings->retry_cnt,
		.rnr_retry = settings->rnr_retry,
	};
	if (to == IBV_QPS_INIT)
		mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			(connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
	if (to == IBV_QPS_RTR && connected)
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (to == IBV_QPS_RTR && reliable)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (to == IBV_QPS_RTS && from != IBV_QPS_RTS && from != IBV_QPS_SQD) {
		mask |= IBV_QP_SQ_PSN;
		if (reliable)
			mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				IBV_QP_MAX_QP_RD_ATOMIC;
	}
	return mask;
}

void endpoint_advance(struct endpoint *end, enum ibv_qp_state state)
{
	static const enum ibv_qp_state path[] = {
		IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR,
	};

	for (int step = 0; path[step] != state; step++) {
		struct ibv_qp_attr attr;
		int mask = endpoint_transition(end, path[step], path[step + 1], &attr);

		CHECK_EQ(ibv_modify_qp(end->qp, &attr, mask), 0);
	}
}

void endpoint_connect(struct endpoint *end, struct address peer)
{
	end->peer = peer;
	endpoint_advance(end, IBV_QPS_RTS);
	if (end->settings.type == IBV_QPT_UD && !end->ah) {
		struct ibv_ah_attr path = path_to_peer(end);

		CHECK(end->ah = ibv_create_ah(end->pd, &path));
	}
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	default:
		FAIL("opcode %d has no builder", wr->opcode);
	}
}

static void build_payload(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint8_t gathered[MAX_INLINE];
	size_t size = 0;

	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
		return;
	}
	for (int i = 0; i < wr->num_sge; size += wr->sg_list[i++].length)
		memcpy(gathered + size, (void *)wr->sg_list[i].addr, wr->sg_list[i].length);
	ibv_wr_set_inline_data(qp, gathered, size);
}

void endpoint_post(struct endpoint *end, struct ibv_send_wr *list)
{
	struct ibv_send_wr *refused;
	struct ibv_qp_ex *qp;

	if (!end->settings.extended) {
		CHECK_EQ(ibv_post_send(end->qp, list, &refused), 0);
		return;
	}
	qp = ibv_qp_to_qp_ex(end->qp);
	ibv_wr_start(qp);
	for (struct ibv_send_wr *wr = list; wr; wr = wr->next) {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		build_operation(qp, wr);
		if (end->settings.type == IBV_QPT_UD)
			ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					   wr->wr.ud.remote_qkey);
		if (end->qp->qp_type == IBV_QPT_XRC_SEND)
			ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
		build_payload(qp, wr);
	}
	CHECK_EQ(ibv_wr_complete(qp), 0);
}

bool queue_poll(struct queue *queue, struct ibv_wc *wc)
{
	struct ibv_cq_ex *cq = queue->extended;
	int result;

	if (!cq) {
		result = ibv_poll_cq(queue->cq, 1, wc);
		CHECK(result >= 0);
		return result;
	}
	result = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){});
	if (result == ENOENT)
		return false;
	CHECK_EQ(result, 0);
	*wc = (struct ibv_wc){
		.wr_id = cq->wr_id,
		.status = cq->status,
		.opcode = ibv_wc_read_opcode(cq),
		.byte_len = ibv_wc_read_byte_len(cq),
		.imm_data = ibv_wc_read_imm_data(cq),
		.qp_num = ibv_wc_read_qp_num(cq),
		.src_qp = ibv_wc_read_src_qp(cq),
		.wc_flags = ibv_wc_read_wc_flags(cq),
	};
	ibv_end_poll(cq);
	return true;
}

bool is_ipv4(union ibv_gid gid)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid.raw);
}
