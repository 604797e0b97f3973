// SPDX-License-Identifier: GPL-2.0
/* Short requests in quick succession, which the driver takes to another CPU and polls for. */
#include "../fixture/fixture.h"

/* The pauses straddle the moment when polling stops, where a doorbell could be lost. */
TEST(no_request_of_a_stream_is_missed)
{
	uint64_t count = 0;

	settings.depth = 64;
	/* Without timers, nothing would find a missed request later. */
	settings.timeout = 0;
	connect_pair();
	for (int burst = 0; burst < 400; burst++) {
		for (int left = 40; left-- > 0;) {
			struct work work;

			for (double until = now() + (left ? 0 : burst * 1e-6); now() < until;)
				;
			prepare(&work, ++count, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
			submit(&work);
		}
		for (uint64_t id = count - 39; id <= count; id++)
			expect_completion(&requester.sends, id, IBV_WC_SUCCESS);
		CHECK_EQ(*(uint64_t *)responder.buffer, count);
	}
}
