/* SPDX-License-Identifier: GPL-2.0 */
/* What the benchmark's programs share. */
#ifndef BENCH_H
#define BENCH_H

#include <fcntl.h>
#include <sched.h>

#include "check.h"

/* That of rxe0 or rxe1. */
static inline void enter_namespace(int side)
{
	CHECK_EQ(setns(open(side ? "/run/netns/ns1" : "/run/netns/ns0", O_RDONLY), CLONE_NEWNET), 0);
}

static inline int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints half the median of the round trips, in microseconds. */
static inline void print_one_way(double *seconds, size_t count)
{
	qsort(seconds, count, sizeof(*seconds), compare_times);
	printf("%f\n", seconds[count / 2] / 2 * 1e6);
}

#endif
