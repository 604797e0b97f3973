// SPDX-License-Identifier: GPL-2.0
/* Work queues, indirection tables and RSS. */
#include "../fixture/raw_pair.h"

#define LOG_QUEUES 6
#define QUEUES (1 << LOG_QUEUES)
#define ADDRESSES (IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 | IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6)
#define TCP_PORTS (IBV_RX_HASH_SRC_PORT_TCP | IBV_RX_HASH_DST_PORT_TCP)
#define UDP_PORTS (IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP)

static struct ibv_wq *queues[QUEUES];
static struct ibv_rwq_ind_table *table;

static int move_queue_to(struct ibv_wq *wq, enum ibv_wq_state state)
{
	return ibv_modify_wq(wq, &(struct ibv_wq_attr){ .attr_mask = IBV_WQ_ATTR_STATE, .wq_state = state });
}

static void offer(struct ibv_wq *wq, uint64_t id, uint32_t size)
{
	struct ibv_sge sge = { responder.self.buffer, size, responder.mr->lkey };
	struct ibv_recv_wr *refused;

	CHECK_EQ(ibv_post_wq_recv(wq, &(struct ibv_recv_wr){ id, NULL, &sge, 1 }, &refused), 0);
}

static void open_table(int log_size)
{
	struct ibv_rwq_ind_table_init_attr attr = { .log_ind_tbl_size = log_size, .ind_tbl = queues };

	open_raw_pair();
	for (int i = 0; i < 1 << log_size; i++) {
		CHECK(queues[i] = create_work_queue(8));
		CHECK_EQ(move_queue_to(queues[i], IBV_WQS_RDY), 0);
	}
	CHECK(table = ibv_create_rwq_ind_table(responder.context, &attr));
}

static struct ibv_qp *create_spreader(uint64_t fields)
{
	struct ibv_qp_init_attr_ex attr = spreading_by(table, fields);
	struct ibv_qp *qp;

	CHECK(qp = ibv_create_qp_ex(responder.context, &attr));
	return qp;
}

/* The hashes are from Microsoft's "Verifying the RSS Hash Calculation", as the key is. */
TEST(the_toeplitz_hash_chooses_the_queue)
{
	static const struct flow_id first = { "66.9.149.187", "161.142.100.80", IPPROTO_TCP, 2794, 1766, 0 };
	static const struct flow_id second = { "199.92.111.2", "65.69.140.83", IPPROTO_UDP, 14230, 4739, 1 };
	static const struct flow_id third = {
		"3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1", IPPROTO_TCP, 2794, 1766, 0,
	};
	static const struct {
		const struct flow_id *id;
		uint64_t fields;
		uint32_t hash;
	} cases[] = {
		{ &first, ADDRESSES, 0x323e8fc2 },
		{ &first, ADDRESSES | UDP_PORTS, 0x323e8fc2 },
		{ &first, ADDRESSES | TCP_PORTS, 0x51ccc178 },
		{ &second, ADDRESSES | TCP_PORTS, 0xd718262a },
		{ &second, ADDRESSES | TCP_PORTS | UDP_PORTS, 0xc626b0ea },
		{ &third, ADDRESSES, 0x2cc18cd5 },
		{ &third, ADDRESSES | TCP_PORTS, 0x40207d3d },
		{ &third, IBV_RX_HASH_SRC_IPV4, 0 },
	};

	open_table(LOG_QUEUES);
	for (int id = 0; id < QUEUES; id++)
		offer(queues[id], id, MAX_FRAME);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct ibv_qp *qp = create_spreader(cases[i].fields);
		struct ibv_flow *flow = attach(qp, rule_for_tests(0));
		struct frame frame = ip_frame(*cases[i].id);
		int id = cases[i].hash % QUEUES;
		struct ibv_wc wc;

		CONTEXT("case %zu", i);
		send_frame(&frame);
		wc = expect_completion(&responder.receives, id, IBV_WC_SUCCESS);
		CHECK(wc.qp_num == queues[id]->wq_num && wc.byte_len == frame.len);
		CHECK(!memcmp(responder.buffer, frame.bytes, frame.len));
		offer(queues[id], id, MAX_FRAME);
		CHECK_EQ(ibv_destroy_flow(flow), 0);
		CHECK_EQ(ibv_destroy_qp(qp), 0);
	}
	CHECK_EQ(ibv_destroy_wq(queues[0]), EBUSY);
	CHECK_EQ(ibv_destroy_rwq_ind_table(table), 0);
	for (int id = 0; id < QUEUES; id++)
		CHECK_EQ(ibv_destroy_wq(queues[id]), 0);
	close_pair();
}

TEST(a_failed_work_queue_flushes_until_it_is_reset)
{
	struct frame frame = plain_frame(100);

	open_table(0);
	attach(create_spreader(ADDRESSES), rule_for_tests(0));
	offer(queues[0], 1, frame.len - 1);
	offer(queues[0], 2, frame.len);
	send_frame(&frame);
	expect_completion(&responder.receives, 1, IBV_WC_LOC_LEN_ERR);
	expect_completion(&responder.receives, 2, IBV_WC_WR_FLUSH_ERR);
	offer(queues[0], 3, frame.len);
	expect_completion(&responder.receives, 3, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(move_queue_to(queues[0], IBV_WQS_RDY), EINVAL);
	CHECK_EQ(move_queue_to(queues[0], IBV_WQS_RESET), 0);
	CHECK_EQ(move_queue_to(queues[0], IBV_WQS_RDY), 0);
	offer(queues[0], 4, frame.len);
	send_frame(&frame);
	expect_completion(&responder.receives, 4, IBV_WC_SUCCESS);
}

TEST(a_full_cq_is_fatal_to_a_work_queue)
{
	struct frame frame = plain_frame(64);

	settings.cq_size = 3;
	open_table(0);
	attach(create_spreader(ADDRESSES), rule_for_tests(0));
	for (int i = 0; i <= responder.receives.cq->cqe; i++) {
		offer(queues[0], 0, frame.len);
		send_frame(&frame);
	}
	expect_event(&responder, IBV_EVENT_CQ_ERR);
	CHECK(expect_event(&responder, IBV_EVENT_WQ_FATAL).element.wq == queues[0]);
}

static void expect_refusal(struct ibv_qp_init_attr_ex attr, int error)
{
	CHECK(!ibv_create_qp_ex(responder.context, &attr));
	CHECK_EQ(errno, error);
}

TEST(spreading_is_offered_as_the_device_says)
{
	struct ibv_device_attr_ex device;
	struct ibv_qp_init_attr_ex attr;
	struct ibv_rwq_ind_table_init_attr large = {};

	open_table(0);
	CHECK_EQ(ibv_query_device_ex(responder.context, NULL, &device), 0);
	CHECK_EQ(device.rss_caps.supported_qpts, 1 << IBV_QPT_RAW_PACKET);
	CHECK_EQ(device.rss_caps.rx_hash_function, IBV_RX_HASH_FUNC_TOEPLITZ);
	CHECK_EQ(device.rss_caps.rx_hash_fields_mask, ADDRESSES | TCP_PORTS | UDP_PORTS);
	expect_refusal(spreading_by(table, IBV_RX_HASH_IPSEC_SPI), EOPNOTSUPP);
	attr = spreading_by(table, ADDRESSES);
	attr.rx_hash_conf.rx_hash_function++;
	expect_refusal(attr, EOPNOTSUPP);
	attr = spreading_by(table, ADDRESSES);
	attr.rx_hash_conf.rx_hash_key_len--;
	expect_refusal(attr, EINVAL);
	attr = spreading_by(table, ADDRESSES);
	attr.qp_type = IBV_QPT_UD;
	expect_refusal(attr, EOPNOTSUPP);

	large.log_ind_tbl_size = __builtin_ctz(device.rss_caps.max_rwq_indirection_table_size);
	CHECK(large.ind_tbl = calloc(2 << large.log_ind_tbl_size, sizeof(*large.ind_tbl)));
	for (int i = 0; i < 2 << large.log_ind_tbl_size; i++)
		large.ind_tbl[i] = queues[0];
	CHECK(ibv_create_rwq_ind_table(responder.context, &large));
	large.log_ind_tbl_size++;
	CHECK(!ibv_create_rwq_ind_table(responder.context, &large) && errno == EINVAL);
}

TEST(destroying_a_work_queue_removes_its_completions)
{
	struct ibv_wq *wq;

	open_raw_pair();
	CHECK(wq = create_work_queue(2));
	CHECK_EQ(move_queue_to(wq, IBV_WQS_RDY), 0);
	offer(wq, 1, 64);
	offer(wq, 2, 64);
	CHECK_EQ(move_queue_to(wq, IBV_WQS_ERR), 0);
	expect_completion(&responder.receives, 1, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(ibv_destroy_wq(wq), 0);
	expect_no_completion(&responder.receives);
}

TEST(a_work_queue_survives_an_unknown_state)
{
	struct ibv_wq_attr from_unknown = {
		.attr_mask = IBV_WQ_ATTR_CURR_STATE, .curr_wq_state = IBV_WQS_UNKNOWN,
	};
	struct ibv_wq *wq;

	open_raw_pair();
	CHECK(wq = create_work_queue(1));
	CHECK_EQ(move_queue_to(wq, IBV_WQS_UNKNOWN), EINVAL);
	CHECK_EQ(ibv_modify_wq(wq, &from_unknown), EINVAL);
	CHECK_EQ(ibv_destroy_wq(wq), 0);
}
