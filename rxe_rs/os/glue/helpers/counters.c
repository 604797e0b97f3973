// SPDX-License-Identifier: GPL-2.0
/* Per-CPU counters */

u64 __percpu *rdma_rs_counters_alloc(size_t count)
{
	return __alloc_percpu_gfp(array_size(count, sizeof(u64)), __alignof__(u64),
				  GFP_KERNEL_ACCOUNT);
}

void rdma_rs_counter_add(u64 __percpu *counter, u64 amount)
{
	this_cpu_add(*counter, amount);
}

void rdma_rs_counters_add_two(u64 __percpu *one, u64 amount, u64 __percpu *other, u64 other_amount)
{
	this_cpu_add(*one, amount);
	this_cpu_add(*other, other_amount);
}

bool rdma_rs_cpu_possible(unsigned int cpu)
{
	return cpu_possible(cpu);
}

u64 rdma_rs_counter_read(u64 __percpu *counter, unsigned int cpu)
{
	return READ_ONCE(*per_cpu_ptr(counter, cpu));
}
