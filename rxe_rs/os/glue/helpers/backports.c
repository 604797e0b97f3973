// SPDX-License-Identifier: GPL-2.0
/* For Linux 7.2 */

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 0)

/* Holds are counted, as Rust may drop guards in any order. PREEMPT_RT's spinlocks need none. */
static DEFINE_PER_CPU(unsigned int, interrupt_holds);
static DEFINE_PER_CPU(unsigned long, interrupt_flags);

void rdma_rs_hold_interrupts(void)
{
	unsigned long flags;

	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	local_irq_save(flags);
	preempt_disable();
	if (__this_cpu_inc_return(interrupt_holds) == 1)
		__this_cpu_write(interrupt_flags, flags);
}

void rdma_rs_release_interrupts(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	if (!__this_cpu_dec_return(interrupt_holds))
		local_irq_restore(__this_cpu_read(interrupt_flags));
	preempt_enable();
}

#endif
