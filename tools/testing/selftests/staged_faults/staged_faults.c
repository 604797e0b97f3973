// SPDX-License-Identifier: GPL-2.0
/* Commits one fault when loaded, to show that the debug kernel notices that kind. */
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/timer.h>

static char *fault = "";
module_param(fault, charp, 0);

/* Keeps the compiler from seeing what becomes of the memory. */
static void *volatile object;
static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);
static DEFINE_SPINLOCK(spinning);

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static void on_timer(struct timer_list *timer)
{
}

static int __init staged_faults_init(void)
{
	object = kzalloc(sizeof(struct timer_list), GFP_KERNEL | __GFP_NOFAIL);
	if (!strcmp(fault, "leak")) {
		/* Several, since a stale pointer on a stack can hide one. */
		for (int i = 0; i < 8; i++)
			object = kzalloc(64, GFP_KERNEL);
	} else if (!strcmp(fault, "pending_timer")) {
		timer_setup((struct timer_list *)object, on_timer, 0);
		mod_timer(object, jiffies + 3600 * HZ);
	} else if (!strcmp(fault, "lock_inversion")) {
		lock_both(&first, &second);
		lock_both(&second, &first);
	} else if (!strcmp(fault, "atomic_sleep")) {
		guard(spinlock)(&spinning);
		might_sleep();
	}
	kfree(object);
	if (!strcmp(fault, "use_after_free"))
		pr_info("read %d\n", *(char *)object);
	return 0;
}
module_init(staged_faults_init);

MODULE_DESCRIPTION("Faults for the debug kernel to find");
MODULE_LICENSE("GPL");
