// SPDX-License-Identifier: GPL-2.0

//! Work that runs in softirq context, soon or at a set time.
//!
//! Tasklets are deprecated upstream. This is the only file that knows that they are used.

use core::cell::UnsafeCell;

use kernel::prelude::*;
use kernel::sync::{new_spinlock_irq, SpinLockIrq};
use kernel::types::Opaque;

use super::bindings;
use super::cpu::Cpu;
use super::loan::Loan;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    New,
    Started,
    Stopped,
}

struct Status {
    phase: Phase,
    /// `call` is on its way to another CPU.
    calling: bool,
}

/// A function of a `T` that never runs on two CPUs at once. It is usually a field of that `T`.
///
/// # Invariants
///
/// The tasklet, the timer and `calling` are set only under the lock, in `Phase::Started`.
/// `subject` is written only when entering that phase, and after all were stopped for good.
#[pin_data(PinnedDrop)]
pub(crate) struct Tasklet<T> {
    #[pin]
    tasklet: Opaque<bindings::tasklet_struct>,
    #[pin]
    timer: Opaque<bindings::hrtimer>,
    #[pin]
    call: Opaque<bindings::call_single_data_t>,
    #[pin]
    status: SpinLockIrq<Status>,
    subject: UnsafeCell<Option<Loan<T>>>,
    run: fn(&T),
}

// SAFETY: Tasklets and timers may be used from any CPU, and only `&T` crosses threads.
unsafe impl<T: Sync> Send for Tasklet<T> {}
// SAFETY: As above; the invariant rules out races on `subject`.
unsafe impl<T: Sync> Sync for Tasklet<T> {}

impl<T> Tasklet<T> {
    pub(crate) fn new(run: fn(&T)) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: The pointer is the field's memory, which is pinned.
            tasklet <- Opaque::ffi_init(|tasklet| unsafe {
                bindings::tasklet_setup(tasklet, Some(Self::on_tasklet))
            }),
            // SAFETY: As above.
            timer <- Opaque::ffi_init(|timer| unsafe {
                let clock = kernel::bindings::CLOCK_MONOTONIC as bindings::clockid_t;
                bindings::hrtimer_setup(timer, Some(Self::on_timer), clock, bindings::HRTIMER_MODE_ABS)
            }),
            call <- Opaque::zeroed(),
            status <- new_spinlock_irq!(Status { phase: Phase::New, calling: false }),
            subject: UnsafeCell::new(None),
            run,
        })
    }

    /// Lets the function run on `subject`, whose owner cannot finish until [`Self::stop`].
    ///
    /// Only the first call has an effect.
    pub(crate) fn start(&self, subject: Loan<T>)
    where
        T: Sync,
    {
        let mut status = self.status.lock();
        if status.phase == Phase::New {
            // SAFETY: Nothing was scheduled yet, and the lock keeps other writers out.
            unsafe { *self.subject.get() = Some(subject) };
            status.phase = Phase::Started;
        }
    }

    /// Has the function run soon on this CPU. May be called in any context.
    pub(crate) fn schedule(&self) {
        let status = self.status.lock();
        if status.phase == Phase::Started {
            // SAFETY: The tasklet is initialised, and `stop` kills it before it is freed.
            unsafe { bindings::rdma_rs_tasklet_schedule(self.tasklet.get()) };
        }
    }

    /// Like [`Self::schedule`], but on `cpu` if that is online and no run is due elsewhere.
    pub(crate) fn schedule_on(&self, cpu: Cpu) {
        // SAFETY: The tasklet is initialised.
        if unsafe { bindings::rdma_rs_tasklet_is_due(self.tasklet.get()) } {
            return;
        }
        let mut status = self.status.lock();
        if status.phase != Phase::Started || status.calling {
            return;
        }
        status.calling = true;
        // The callback starts by taking the lock, and would spin while the interrupt is being sent.
        drop(status);
        let this = core::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: Whoever has set the flag has the call to itself, and `stop` waits for the flag.
        unsafe {
            if !bindings::rdma_rs_call_other_cpu(cpu.0, self.call.get(), Some(Self::on_call), this)
            {
                Self::on_call(this);
            }
        }
    }

    /// Has the function run at `time` on the clock of [`super::now`], in place of an earlier wish.
    pub(crate) fn schedule_at(&self, time: u64) {
        let status = self.status.lock();
        if status.phase == Phase::Started {
            let time = time.try_into().unwrap_or(i64::MAX);
            // SAFETY: The timer is initialised, and `stop` cancels it before it is freed.
            unsafe {
                bindings::hrtimer_start_range_ns(
                    self.timer.get(),
                    time,
                    0,
                    bindings::HRTIMER_MODE_ABS,
                )
            };
        }
    }

    /// Waits for a run that is due, prevents any other, and returns the loan. Sleeps.
    pub(crate) fn stop(&self) {
        let phase = core::mem::replace(&mut self.status.lock().phase, Phase::Stopped);
        while self.status.lock().calling {
            kernel::processor::cpu_relax();
        }
        if phase == Phase::Started {
            // SAFETY: Both are initialised. Once they are quiet nothing restarts them, so nothing
            // reads `subject`, and only one caller sees `Phase::Started`.
            unsafe {
                bindings::hrtimer_cancel(self.timer.get());
                bindings::tasklet_kill(self.tasklet.get());
                *self.subject.get() = None;
            }
        }
    }

    /// # Safety
    ///
    /// `tasklet` must be the field of a live `Self`.
    unsafe extern "C" fn on_tasklet(tasklet: *mut bindings::tasklet_struct) {
        // SAFETY: By the requirement above, and by the invariant `subject` is not being written.
        let (run, subject) = unsafe {
            let this = &*kernel::container_of!(Opaque::cast_from(tasklet), Self, tasklet);
            (this.run, &*this.subject.get())
        };
        if let Some(subject) = subject {
            run(subject);
        }
    }

    /// # Safety
    ///
    /// `this` must be a `Self` that is `calling`.
    unsafe extern "C" fn on_call(this: *mut c_void) {
        // SAFETY: `stop` waits until it sees the flag cleared, which is after the lock is released.
        let this = unsafe { &*this.cast::<Self>() };
        let mut status = this.status.lock();
        status.calling = false;
        if status.phase == Phase::Started {
            // SAFETY: As in `schedule`.
            unsafe { bindings::rdma_rs_tasklet_schedule(this.tasklet.get()) };
        }
    }

    /// # Safety
    ///
    /// `timer` must be the field of a live `Self`.
    unsafe extern "C" fn on_timer(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: By the requirement above.
        unsafe { &*kernel::container_of!(Opaque::cast_from(timer), Self, timer) }.schedule();
        bindings::HRTIMER_NORESTART
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Tasklet<T> {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
    }
}
