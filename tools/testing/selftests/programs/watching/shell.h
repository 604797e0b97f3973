/* SPDX-License-Identifier: GPL-2.0 */
/* Runs the commands of the manual, and looks at what they print. */
#ifndef SHELL_H
#define SHELL_H

#include "../fixture/fixture.h"

#define TRACE "cat /sys/kernel/tracing/trace"
#define LOG "dmesg"

#define FORMAT(...) ({ char *text_; CHECK(asprintf(&text_, __VA_ARGS__) >= 0); text_; })
#define RUN(...) CHECK_EQ(system(FORMAT(__VA_ARGS__)), 0)
/* Waits until a line of the output matches an extended regular expression. */
#define EXPECT_LINE(command, ...) expect_line(command, FORMAT(__VA_ARGS__))

static inline void expect_line(const char *command, const char *pattern)
{
	double deadline = now() + PATIENCE_SECONDS;

	while (system(FORMAT("%s | grep -qE -e '%s'", command, pattern)))
		if (now() > deadline) {
			RUN("%s | tail -n 20", command);
			FAIL("`%s` has no line like '%s'", command, pattern);
		}
}

static inline char *resource_of(const struct endpoint *end)
{
	return FORMAT("rdma resource show qp link %s/1 lqpn %u -dd | xargs", end->site.device,
		      end->self.qpn);
}

static inline char *statistic_of(const struct endpoint *end)
{
	return FORMAT("rdma statistic show link %s/1", end->site.device);
}

#endif
