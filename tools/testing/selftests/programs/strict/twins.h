/* SPDX-License-Identifier: GPL-2.0 */
/* A wrong program and its corrected twin, as one function. */
#ifndef TWINS_H
#define TWINS_H

#include "../fixture/fixture.h"

/*
 * The name is that of the rule, and may go on after two underscores. Both twins check what the
 * device does, and say so, because the status of rxectl cannot.
 */
#define TWINS(name)                          \
	static void name(bool wrong);        \
	TEST(name##_wrong)                   \
	{                                    \
		name(true);                  \
		puts("ran to the end");      \
	}                                    \
	TEST(name##_right)                   \
	{                                    \
		name(false);                 \
		puts("ran to the end");      \
	}                                    \
	static void name(bool wrong)

static inline void expect_sent(uint64_t id, enum ibv_wc_status status)
{
	expect_completion(&requester.sends, id, status);
}

static inline void expect_received(uint64_t id, enum ibv_wc_status status)
{
	expect_completion(&responder.receives, id, status);
}

static inline int try_submit(struct work *work)
{
	struct ibv_send_wr *refused;

	return ibv_post_send(requester.qp, &work->wr, &refused);
}

static inline int try_receive(uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr *refused, wr = { .wr_id = id, .sg_list = list, .num_sge = count };

	return ibv_post_recv(responder.qp, &wr, &refused);
}

/* Of the responder's buffer. */
static inline struct ibv_sge part(uint32_t offset, uint32_t size)
{
	return (struct ibv_sge){ responder.self.buffer + offset, size, responder.mr->lkey };
}

/* A second region, at the start of the endpoint's buffer. */
static inline struct ibv_mr *register_start(struct endpoint *end, size_t size, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(end->pd, end->buffer, size, access);

	CHECK(mr);
	return mr;
}

#endif
