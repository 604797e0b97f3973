// SPDX-License-Identifier: GPL-2.0
/* Tasks */

FORWARD(bool, in_task, (void), ())
FORWARD(bool, pid_alive, (struct task_struct *task), (task))
FORWARD(bool, same_thread_group, (struct task_struct *one, struct task_struct *other), (one, other))

struct task_struct *rdma_rs_task_real_parent(struct task_struct *task)
{
	return rcu_dereference(task->real_parent);
}

void rdma_rs_current_comm(char *to, size_t size)
{
	strscpy_pad(to, current->comm, size);
}
