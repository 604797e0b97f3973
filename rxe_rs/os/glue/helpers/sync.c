// SPDX-License-Identifier: GPL-2.0
/* Locks, reference counts and deferred work */

FORWARD_VOID(spin_lock_bh, (spinlock_t *lock), (lock))
FORWARD_VOID(spin_unlock_bh, (spinlock_t *lock), (lock))
FORWARD(bool, spin_trylock_bh, (spinlock_t *lock), (lock))
FORWARD_VOID(tasklet_schedule, (struct tasklet_struct *tasklet), (tasklet))
FORWARD(bool, cpu_online, (unsigned int cpu), (cpu))
FORWARD(int, cpu_to_node, (unsigned int cpu), (cpu))
FORWARD_VOID(local_bh_disable, (void), ())
FORWARD_VOID(local_bh_enable, (void), ())
FORWARD_VOID(synchronize_rcu_expedited, (void), ())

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

unsigned int rdma_rs_input_queue_len(void)
{
	const struct softnet_data *data = raw_cpu_ptr(&softnet_data);

	return skb_queue_len_lockless(&data->input_pkt_queue) +
	       skb_queue_len_lockless(&data->process_queue);
}

struct workqueue_struct *rdma_rs_alloc_unbound_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_UNBOUND, 0, name);
}
