/* SPDX-License-Identifier: GPL-2.0 */
/* A seeded generator, so that two ends can make the same plan and a failure can be replayed. */
#ifndef RANDOM_H
#define RANDOM_H

#include <stdint.h>
#include <string.h>

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit)
{
	return random_next(state) % limit;
}

static inline void random_fill(uint64_t seed, uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += 8) {
		uint64_t value = random_next(&seed);

		if (size - at >= 8)
			memcpy(bytes + at, &value, 8);
		else
			memcpy(bytes + at, &value, size - at);
	}
}

#endif
