// SPDX-License-Identifier: GPL-2.0
/* Measures, as it loads, the least that a receiver must do: one CRC-32 pass and one copy. */
#include <linux/crc32.h>
#include <linux/ktime.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#define DURATION_NS (200 * NSEC_PER_MSEC)

static unsigned int block = 4096;
module_param(block, uint, 0444);
static unsigned int mib_per_second;
module_param(mib_per_second, uint, 0444);
/* Keeps the compiler from leaving the CRC out. */
static unsigned int crc;
module_param(crc, uint, 0444);

static void copy_by_memcpy(void *to, const void *from, size_t len)
{
	memcpy(to, from, len);
}

static void copy_by_words(void *to, const void *from, size_t len)
{
	size_t words = len / 8;

	asm volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
}

static unsigned int measure(void (*copy)(void *, const void *, size_t), u8 *to, const u8 *from)
{
	u64 start = ktime_get_ns(), bytes = 0, elapsed;

	do {
		for (size_t offset = 0; offset < SZ_64K; offset += block) {
			crc = crc32_le(crc, from + offset, block);
			copy(to + offset, from + offset, block);
		}
		bytes += SZ_64K;
		elapsed = ktime_get_ns() - start;
	} while (elapsed < DURATION_NS);
	return bytes * NSEC_PER_SEC / elapsed / SZ_1M;
}

static int __init floor_init(void)
{
	u8 *memory __free(kfree) = kzalloc(2 * SZ_64K, GFP_KERNEL);

	if (!is_power_of_2(block) || block < 8 || block > SZ_64K)
		return -EINVAL;
	if (!memory)
		return -ENOMEM;
	mib_per_second = measure(copy_by_memcpy, memory, memory + SZ_64K);
	mib_per_second = max(mib_per_second, measure(copy_by_words, memory, memory + SZ_64K));
	return 0;
}
module_init(floor_init);

static void __exit floor_exit(void)
{
}
module_exit(floor_exit);

MODULE_DESCRIPTION("The bandwidth of one copy and one CRC-32 pass");
MODULE_LICENSE("GPL");
