// SPDX-License-Identifier: GPL-2.0
/* Per-CPU counters */

FORWARD(bool, cpu_possible, (unsigned int cpu), (cpu))

u64 __percpu *rdma_rs_counters_alloc(size_t count)
{
	return __alloc_percpu_gfp(array_size(count, sizeof(u64)), __alignof__(u64),
				  GFP_KERNEL_ACCOUNT);
}

void rdma_rs_counter_add(u64 __percpu *counter, u64 amount)
{
	this_cpu_add(*counter, amount);
}

u64 rdma_rs_counter_read(u64 __percpu *counter, unsigned int cpu)
{
	return READ_ONCE(*per_cpu_ptr(counter, cpu));
}
