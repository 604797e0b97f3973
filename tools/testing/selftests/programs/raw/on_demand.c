// SPDX-License-Identifier: GPL-2.0
/* Frames from and to pages that are absent. */
#include <sys/mman.h>

#include "../fixture/paging.h"
#include "../fixture/raw_pair.h"

#define COUNT 5

static void open_on_demand(void)
{
	open_raw_pair();
	attach(responder.qp, rule_for_tests(0));
	page_on_demand(&requester, requester.buffer, settings.buffer_size);
	page_on_demand(&responder, responder.buffer, settings.buffer_size);
}

TEST(frames_meet_evicted_pages)
{
	open_on_demand();
	for (size_t len = MAX_FRAME - 2; len <= MAX_FRAME; len++) {
		struct frame frame = plain_frame(len);

		evict(requester.buffer, 3 * PAGE);
		evict(responder.buffer, 3 * PAGE);
		post_receive(&responder, 0, len);
		send_frame(&frame);
		expect_frame(&responder, &frame);
	}
}

/* Returns once COUNT frames, each longer than the one before, wait for the first one's page. */
static int stall_receives(void)
{
	uint64_t received = counter(&responder, "rcvd_frames");
	int held;

	evict(responder.buffer, PAGE);
	held = hold_faults(&responder);
	for (int id = 0; id < COUNT; id++) {
		struct frame frame = plain_frame(100 + id);

		post_receive(&responder, id, MAX_FRAME);
		send_frame(&frame);
	}
	WAIT_UNTIL(counter(&responder, "rcvd_frames") == received + COUNT);
	expect_no_completion(&responder.receives);
	return held;
}

TEST(frames_wait_for_a_page_in_order)
{
	open_on_demand();
	close(stall_receives());
	for (int id = 0; id < COUNT; id++)
		CHECK_EQ(expect_completion(&responder.receives, id, IBV_WC_SUCCESS).byte_len, 100 + id);
}

TEST(a_receive_that_waits_for_a_page_is_flushed)
{
	open_on_demand();
	stall_receives();
	move_to(&responder, IBV_QPS_ERR);
	for (int id = 0; id < COUNT; id++)
		expect_completion(&responder.receives, id, IBV_WC_WR_FLUSH_ERR);
}

TEST(frames_fail_on_memory_that_is_not_mapped)
{
	struct frame frame = plain_frame(100);

	open_on_demand();
	CHECK_EQ(mprotect(responder.buffer, PAGE, PROT_NONE), 0);
	post_receive(&responder, 0, MAX_FRAME);
	send_frame(&frame);
	expect_completion(&responder.receives, 0, IBV_WC_LOC_PROT_ERR);
	CHECK_EQ(mprotect(requester.buffer, PAGE, PROT_NONE), 0);
	post(1, IBV_WR_SEND, frame.len);
	expect_completion(&requester.sends, 1, IBV_WC_LOC_PROT_ERR);
}
