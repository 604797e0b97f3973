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

/* Calls @function at once if @cpu is this one. Fails if it is offline. */
int rdma_rs_call_on_cpu(unsigned int cpu, call_single_data_t *call, smp_call_func_t function,
			void *argument)
{
	call->func = function;
	call->info = argument;
	return smp_call_function_single_async(cpu, call);
}

bool rdma_rs_cpu_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

int rdma_rs_cpu_to_node(unsigned int cpu)
{
	return cpu_to_node(cpu);
}

bool rdma_rs_housekeeping_cpu(unsigned int cpu)
{
	/* A change of cpusets replaces the mask. */
	guard(rcu)();
	return housekeeping_cpu(cpu, HK_TYPE_DOMAIN);
}

bool rdma_rs_in_hardirq_or_irqs_disabled(void)
{
	return in_hardirq() || irqs_disabled();
}

void rdma_rs_local_bh_disable(void)
{
	local_bh_disable();
}

void rdma_rs_local_bh_enable(void)
{
	local_bh_enable();
}

unsigned int rdma_rs_input_queue_len(void)
{
	const struct softnet_data *data = raw_cpu_ptr(&softnet_data);

	return skb_queue_len_lockless(&data->input_pkt_queue) +
	       skb_queue_len_lockless(&data->process_queue);
}

void rdma_rs_synchronize_rcu_expedited(void)
{
	synchronize_rcu_expedited();
}

struct workqueue_struct *rdma_rs_alloc_unbound_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_UNBOUND, 0, name);
}
