/* SPDX-License-Identifier: GPL-2.0 */
/* Assertions that end the program, and time limits for waiting. */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* How long to wait for what must happen. Generous, because the host may be busy. */
#define PATIENCE_SECONDS (30 * atoi(getenv("RXE_SLOWDOWN") ?: "1"))
/* How long to watch for what must not happen. */
#define QUIET_MICROSECONDS 200000

/* What the program is doing, to be shown with a failure. */
extern char check_context[256];
#define CONTEXT(...) snprintf(check_context, sizeof(check_context), __VA_ARGS__)

#define FAIL(format, ...)                                                                  \
	do {                                                                               \
		fprintf(stderr, "%s:%d: " format " [%s]\n", __FILE_NAME__, __LINE__,       \
			##__VA_ARGS__, check_context);                                     \
		exit(1);                                                                   \
	} while (0)

#define CHECK(condition)                                                                   \
	do {                                                                               \
		if (!(condition))                                                          \
			FAIL("%s is false (errno: %m)", #condition);                       \
	} while (0)

#define CHECK_EQ(actual, expected)                                                         \
	do {                                                                               \
		long long actual_ = (actual), expected_ = (expected);                      \
		if (actual_ != expected_)                                                  \
			FAIL("%s is %lld, not %s (%lld)", #actual, actual_, #expected,     \
			     expected_);                                                   \
	} while (0)

#define WAIT_UNTIL(condition)                                                              \
	for (double deadline_ = now() + PATIENCE_SECONDS; !(condition); usleep(100))       \
		if (now() > deadline_)                                                     \
			FAIL("timed out waiting for %s", #condition)

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

#endif
