// SPDX-License-Identifier: GPL-2.0
/* Locks, reference counts and deferred work */

void rdma_rs_spin_lock_bh(spinlock_t *lock)
{
	spin_lock_bh(lock);
}

void rdma_rs_spin_unlock_bh(spinlock_t *lock)
{
	spin_unlock_bh(lock);
}

bool rdma_rs_spin_trylock_bh(spinlock_t *lock)
{
	return spin_trylock_bh(lock);
}

void rdma_rs_tasklet_schedule(struct tasklet_struct *tasklet)
{
	tasklet_schedule(tasklet);
}

/* Whether a run is to start that will see the caller's stores. */
bool rdma_rs_tasklet_is_due(struct tasklet_struct *tasklet)
{
	/* Pairs with the clearing of the bit before a run. */
	smp_mb();
	return test_bit(TASKLET_STATE_SCHED, &tasklet->state);
}

/* Returns false, having done nothing, if @cpu is this one or is offline. */
bool rdma_rs_call_other_cpu(unsigned int cpu, call_single_data_t *call, smp_call_func_t function,
			    void *argument)
{
	guard(preempt)();
	if (cpu == smp_processor_id())
		return false;
	call->func = function;
	call->info = argument;
	return !smp_call_function_single_async(cpu, call);
}

/* The first CPU from @first on, going round, that is online, not isolated, and not @avoid. */
int rdma_rs_find_cpu(unsigned int first, unsigned int avoid)
{
	unsigned int cpu;

	/* Tasklets stay on their CPU there. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return -1;
	/* A change of cpusets replaces the mask. */
	guard(rcu)();
	for_each_cpu_wrap(cpu, housekeeping_cpumask(HK_TYPE_DOMAIN), first % nr_cpu_ids)
		if (cpu != avoid && cpu_online(cpu))
			return cpu;
	return -1;
}

/* Returns false, having done nothing, where bottom halves cannot be switched. */
bool rdma_rs_try_local_bh_disable(void)
{
	if (in_hardirq() || irqs_disabled())
		return false;
	local_bh_disable();
	return true;
}

void rdma_rs_local_bh_enable(void)
{
	local_bh_enable();
}

/* Whether this is a softirq after which this CPU has packets to receive. */
bool rdma_rs_reception_is_pending(void)
{
	return in_serving_softirq() && (local_softirq_pending() & BIT(NET_RX_SOFTIRQ));
}

unsigned int rdma_rs_input_queue_len(void)
{
	return skb_queue_len_lockless(&raw_cpu_ptr(&softnet_data)->input_pkt_queue);
}

void rdma_rs_synchronize_rcu_expedited(void)
{
	synchronize_rcu_expedited();
}

struct workqueue_struct *rdma_rs_alloc_unbound_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_UNBOUND, 0, name);
}
