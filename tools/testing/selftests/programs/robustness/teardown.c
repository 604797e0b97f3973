// SPDX-License-Identifier: GPL-2.0
/* Taking connections away under traffic, TEARDOWN_ROUNDS times, on each transport in turn. */
#include <signal.h>
#include <sys/wait.h>

#include "../random.h"
#include "stream.h"

static struct stream stream;

/* Returns at a random moment of a burst, after one that was checked. */
static void start_traffic(unsigned int round)
{
	uint64_t random = round;

	CONTEXT("round %u, %s", round, transport_names[round % TRANSPORTS]);
	stream_open(&stream, round % TRANSPORTS, round / TRANSPORTS / 2);
	streams_run(&stream, 1, 1);
	if (random_below(&random, 2))
		usleep(random_below(&random, 1000));
	stream_step(&stream);
}

static struct endpoint *victim(unsigned int round)
{
	return round / TRANSPORTS % 2 ? &stream.from : &stream.to.end;
}

TEST(qp_destroyed_under_traffic)
{
	for (unsigned int round = 0; round < size_from("TEARDOWN_ROUNDS"); round++) {
		start_traffic(round);
		CHECK_EQ(ibv_destroy_qp(victim(round)->qp), 0);
		victim(round)->qp = NULL;
		stream_close(&stream);
	}
}

TEST(qp_reset_under_traffic)
{
	for (unsigned int round = 0; round < size_from("TEARDOWN_ROUNDS"); round++) {
		start_traffic(round);
		move_to(victim(round), IBV_QPS_RESET);
		if (!stream.to.srq) {
			stream_reconnect(&stream);
			streams_run(&stream, 1, 1);
		}
		stream_close(&stream);
	}
}

TEST(process_killed_under_traffic)
{
	for (unsigned int round = 0; round < size_from("TEARDOWN_ROUNDS"); round++) {
		int running[2], status;
		pid_t child;

		CHECK(!pipe(running) && (child = fork()) >= 0);
		if (!child) {
			start_traffic(round);
			close(running[1]);
			streams_run(&stream, 1, ~0u);
		}
		close(running[1]);
		CHECK_EQ(read(running[0], &status, 1), 0);
		close(running[0]);
		CHECK(!kill(child, SIGKILL));
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	}
}

/* For the script, which pulls the network away once this has spoken, and then kills it. */
TEST(traffic_until_killed)
{
	static struct stream streams[TRANSPORTS];

	for (int i = 0; i < TRANSPORTS; i++)
		stream_open(&streams[i], i, size_from("SEED") + i);
	streams_run(streams, TRANSPORTS, 1);
	CHECK(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0);
	for (;; usleep(5000))
		for (int i = 0; i < TRANSPORTS; i++)
			stream_step(&streams[i]);
}
