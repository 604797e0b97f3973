// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: operations OPERATION DEVICE GID_INDEX [SERVER_IPV4]
 *
 * The operations that `traffic` lacks. Each of the two ends is initiator and target at once.
 */
#include "../control.h"
#include "../endpoint.h"
#include "../random.h"

#define SIZE 3001
/* The buffer holds what we send, where the peer's requests land, and where our READs do. */
#define SOURCE 0
#define TARGET 4096
#define FETCHED 8192

static struct endpoint end;
static struct ibv_qp_ex *qp;
static struct ibv_srq *srq;
static uint8_t peer_data[SIZE];

static void connect_end(struct site site, bool shared_receives, int side)
{
	struct ibv_srq_init_attr srq_attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_qp_init_attr_ex attr = {
		.cap = { 8, 8, 1, 1, 8 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH,
	};
	struct settings settings = default_settings;
	struct address peer;

	settings.access |= IBV_ACCESS_FLUSH_GLOBAL;
	endpoint_open(&end, site, &settings);
	CHECK(!ibv_destroy_qp(end.qp) && !ibv_dereg_mr(end.mr));
	if (shared_receives)
		CHECK(attr.srq = srq = ibv_create_srq(end.pd, &srq_attr));
	attr.pd = end.pd;
	attr.send_cq = end.sends.cq;
	attr.recv_cq = end.receives.cq;
	CHECK(end.qp = ibv_create_qp_ex(end.context, &attr));
	CHECK(qp = ibv_qp_to_qp_ex(end.qp));
	CHECK(end.mr = ibv_reg_mr(end.pd, end.buffer, settings.buffer_size,
				  FULL_ACCESS | IBV_ACCESS_MW_BIND | IBV_ACCESS_FLUSH_GLOBAL));
	end.self.qpn = end.qp->qp_num;
	end.self.rkey = end.mr->rkey;
	random_fill(1 + side, end.buffer + SOURCE, SIZE);
	random_fill(1 + !side, peer_data, SIZE);
	control_exchange(&end.self, &peer, sizeof(peer));
	endpoint_connect(&end, peer);
	control_barrier();
}

static struct ibv_wc await(struct queue *queue, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	WAIT_UNTIL(queue_poll(queue, &wc));
	CHECK_EQ(wc.status, status);
	return wc;
}

static void post(enum ibv_wr_opcode opcode, uint32_t rkey)
{
	uint32_t offset = opcode == IBV_WR_RDMA_READ ? FETCHED : SOURCE;
	struct ibv_sge sge = { end.self.buffer + offset, SIZE, end.mr->lkey };

	endpoint_post(&end, &(struct ibv_send_wr){
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.invalidate_rkey = rkey,
		.wr.rdma = { end.peer.buffer + TARGET, rkey },
	});
}

static void expect_arrival(size_t size)
{
	control_barrier();
	CHECK(!memcmp(end.buffer + TARGET, peer_data, size) && !end.buffer[TARGET + size]);
	memset(end.buffer + TARGET, 0, size);
	control_barrier();
}

static struct ibv_wc exchange_messages(enum ibv_wr_opcode opcode, uint32_t rkey)
{
	struct ibv_sge sge = { end.self.buffer + TARGET, SIZE, end.mr->lkey };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_wc wc;

	CHECK(!(srq ? ibv_post_srq_recv(srq, &wr, &refused) : ibv_post_recv(end.qp, &wr, &refused)));
	post(opcode, rkey);
	await(&end.sends, IBV_WC_SUCCESS);
	wc = await(&end.receives, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, SIZE);
	expect_arrival(SIZE);
	return wc;
}

/* Binds a window, uses the peer's, and returns the key of the peer's. */
static uint32_t use_windows(enum ibv_mw_type type, uint32_t *own_key)
{
	struct ibv_mw_bind_info range = { end.mr, end.self.buffer + TARGET, SIZE, REMOTE_ACCESS };
	struct ibv_mw *mw = ibv_alloc_mw(end.pd, type);
	uint32_t peer_key;

	CHECK(mw);
	if (type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = range };

		CHECK_EQ(ibv_bind_mw(end.qp, mw, &bind), 0);
		*own_key = mw->rkey;
	} else {
		*own_key = ibv_inc_rkey(mw->rkey);
		endpoint_post(&end, &(struct ibv_send_wr){
			.opcode = IBV_WR_BIND_MW,
			.send_flags = IBV_SEND_SIGNALED,
			.bind_mw = { mw, *own_key, range },
		});
	}
	CHECK_EQ(await(&end.sends, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
	control_exchange(own_key, &peer_key, sizeof(peer_key));
	post(IBV_WR_RDMA_WRITE, peer_key);
	await(&end.sends, IBV_WC_SUCCESS);
	post(IBV_WR_RDMA_READ, peer_key);
	await(&end.sends, IBV_WC_SUCCESS);
	CHECK(!memcmp(end.buffer + FETCHED, end.buffer + SOURCE, SIZE));
	expect_arrival(SIZE);
	return peer_key;
}

/* A refusal ends the connection, so only one end can try the dead key. */
static void send_with_invalidate(bool try_key)
{
	uint32_t own_key, peer_key = use_windows(IBV_MW_TYPE_2, &own_key);

	CHECK_EQ(exchange_messages(IBV_WR_SEND_WITH_INV, peer_key).invalidated_rkey, own_key);
	if (try_key) {
		post(IBV_WR_RDMA_WRITE, peer_key);
		await(&end.sends, IBV_WC_REM_ACCESS_ERR);
	}
	expect_arrival(0);
}

static void atomic_write(void)
{
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qp, end.peer.rkey, end.peer.buffer + TARGET, end.buffer + SOURCE);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	CHECK_EQ(await(&end.sends, IBV_WC_SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
	expect_arrival(8);
}

/* rdma_rxe never lets this finish. The script checks why. */
static void flush(uint8_t level)
{
	post(IBV_WR_RDMA_WRITE, end.peer.rkey);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_flush(qp, end.peer.rkey, end.peer.buffer + TARGET, SIZE, IBV_FLUSH_GLOBAL, level);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	await(&end.sends, IBV_WC_SUCCESS);
	await(&end.sends, IBV_WC_SUCCESS);
	expect_arrival(SIZE);
}

int main(int argc, char **argv)
{
	const char *name = argv[1];
	bool client = argc == 5;
	uint32_t key;

	CHECK(argc == 4 || client);
	CONTEXT("%s", name);
	control_open(argv[4]);
	connect_end((struct site){ argv[2], atoi(argv[3]) }, !strcmp(name, "srq"), client);
	if (!strcmp(name, "srq"))
		exchange_messages(IBV_WR_SEND, 0);
	else if (!strcmp(name, "window_type_1"))
		use_windows(IBV_MW_TYPE_1, &key);
	else if (!strcmp(name, "invalidate_at_server"))
		send_with_invalidate(client);
	else if (!strcmp(name, "invalidate_at_client"))
		send_with_invalidate(!client);
	else if (!strcmp(name, "atomic_write"))
		atomic_write();
	else if (!strcmp(name, "flush_range"))
		flush(IBV_FLUSH_RANGE);
	else
		FAIL("no such operation");
	/* The PSNs still agree. */
	if (strncmp(name, "invalidate", 10))
		exchange_messages(IBV_WR_SEND, 0);
	return 0;
}
