// SPDX-License-Identifier: GPL-2.0
/* All transports at once for SOAK_SECONDS, on a link that the script has made lossy. */
#include "stream.h"
#include "usage.h"

#define STREAMS (2 * TRANSPORTS)
/* What caches may come to hold after the first tenth of the time. Rings and packets are bare pages. */
#define SLAB_SLACK (2 << 20)
#define PAGE_SLACK (32 << 20)

static struct stream streams[STREAMS];

static long long available_memory(void)
{
	return statistic("/proc/meminfo", "MemAvailable:") << 10;
}

/* One connection of each transport lasts; the others are replaced in turn. */
static void run_until(double end)
{
	static uint64_t laps;

	do {
		int transport = ++laps % TRANSPORTS;

		streams_run(streams, STREAMS, 5);
		stream_close(&streams[TRANSPORTS + transport]);
		stream_open(&streams[TRANSPORTS + transport], transport, laps / TRANSPORTS);
	} while (now() < end);
}

TEST(soak)
{
	double seconds = size_from("SOAK_SECONDS"), start = now();
	long long held, available;

	for (int i = 0; i < STREAMS; i++)
		stream_open(&streams[i], i % TRANSPORTS, size_from("SEED") + i);
	run_until(now() + seconds / 10);
	held = kernel_memory();
	available = available_memory();
	run_until(start + seconds);
	held = kernel_memory() - held;
	available = available_memory() - available;
	for (int i = 0; i < TRANSPORTS; i++)
		printf("%s: %lu bursts, %lu KiB checked\n", transport_names[i], streams[i].bursts,
		       streams[i].bytes >> 10);
	printf("kernel memory %+lld KiB, available memory %+lld KiB\n", held >> 10, available >> 10);
	if (memory_is_measurable())
		CHECK(held < SLAB_SLACK && available > -PAGE_SLACK);
}
