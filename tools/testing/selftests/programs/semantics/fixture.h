/* SPDX-License-Identifier: GPL-2.0 */
/* Two endpoints in one process, and the vocabulary of the tests. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "../endpoint.h"

/* A user and a group without privileges. */
#define NOBODY 65534

struct test {
	const char *name;
	void (*run)(void);
};

#define TEST(name)                                                                         \
	static void name(void);                                                            \
	static const struct test test_##name                                               \
		__attribute__((used, section("tests"), aligned(8))) = { #name, name };     \
	static void name(void)

/* A test may change the settings before it opens the pair. */
extern struct settings settings;
extern struct site sites[2];
extern struct endpoint requester, responder;

/* Leaves both QPs in RESET, the requester's buffer random and the responder's zero. */
void open_pair(void);
/* Takes both QPs from RESET to RTS. */
void connect_ends(void);
/* Both of the above. */
void connect_pair(void);
/* Resets both QPs, and connects them again. */
void reconnect_pair(void);
void close_pair(void);

/* A signalled request from the start of one buffer to the start of the other. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

void prepare(struct work *work, uint64_t id, enum ibv_wr_opcode opcode, uint32_t size);
void submit(struct work *work);
void post(uint64_t id, enum ibv_wr_opcode opcode, uint32_t size);
void post_receive(struct endpoint *end, uint64_t id, uint32_t size);

struct ibv_qp_attr query(struct endpoint *end);
void move_to(struct endpoint *end, enum ibv_qp_state state);
/* Of the endpoint's device. */
uint64_t counter(const struct endpoint *end, const char *name);

struct ibv_wc expect_completion(struct queue *queue, uint64_t id, enum ibv_wc_status status);
void expect_no_completion(struct queue *queue);
struct ibv_async_event expect_event(struct endpoint *end, enum ibv_event_type type);
void expect_state(struct endpoint *end, enum ibv_qp_state state);
/* Sends a message and checks it. */
void expect_working_pair(void);

bool readable(int fd);
bool is_zero(const uint8_t *bytes, size_t size);

#endif
