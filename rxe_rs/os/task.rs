// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate does not tell of the current task: its name and its ancestors.

use kernel::pid_namespace::PidNamespace;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::rcu;
use kernel::task::Task;

use super::bindings;

/// Bounds the walk to a task's ancestors.
const MAX_GENERATIONS: usize = 1024;

/// A thread group.
pub(crate) struct Process {
    thread: ARef<Task>,
    pids: Option<ARef<PidNamespace>>,
}

impl Process {
    pub(crate) fn current() -> Self {
        Self {
            thread: ARef::from(&**current!()),
            pids: current!().get_pid_ns(),
        }
    }

    /// Whether the current task descends from this process. An interrupt descends from none.
    pub(crate) fn is_above_current(&self) -> bool {
        // SAFETY: The helper only looks at the context.
        if !unsafe { bindings::rdma_rs_in_task() } || is_exiting() {
            return false;
        }
        let _rcu = rcu::read_lock();
        let mut task = Task::current_raw().cast();
        for _ in 0..MAX_GENERATIONS {
            // SAFETY: A live task's parent is freed a grace period after it has handed its children
            // on. Only the idle tasks of secondary CPUs are no children, and they have no address
            // space and fork nothing.
            let (parent, is_ours) = unsafe {
                if !bindings::rdma_rs_pid_alive(task) {
                    return false;
                }
                let parent = bindings::rdma_rs_task_real_parent(task);
                let ours = self.thread.as_ptr().cast();
                (parent, bindings::rdma_rs_same_thread_group(parent, ours))
            };
            if is_ours || parent == task {
                return is_ours;
            }
            task = parent;
        }
        false
    }

    /// The current process's ID, as this process sees it.
    pub(crate) fn pid_of_current(&self) -> u32 {
        current!().tgid_nr_ns(self.pids.as_deref()) as u32
    }
}

/// The name of the current task, padded with zeros.
pub(crate) fn name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: The helper writes that many bytes at most.
    unsafe { bindings::rdma_rs_current_comm(name.as_mut_ptr().cast(), name.len()) };
    name
}

/// Whether the current task has no address space: it is exiting, or is a kernel thread.
pub(crate) fn is_exiting() -> bool {
    current!().mm().is_none()
}
