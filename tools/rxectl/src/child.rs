// SPDX-License-Identifier: GPL-2.0

//! Starts the command, passes signals on to it, and waits for it and its orphans.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{ensure, Context, Result};
use nix::poll::{poll, PollFd, PollFlags, PollTimeout};
use nix::sys::prctl;
use nix::sys::signal::{kill, raise, SigSet, Signal, Signal::*};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{waitid, waitpid, Id, WaitPidFlag, WaitStatus};
use nix::unistd::{getppid, Pid};

/// The name under which rxectl only prepares a process and executes the command in it. Doing that
/// between fork and exec would take unsafe code.
const LAUNCHER: &str = "rxectl-launcher";
const SELF: &str = "/proc/self/exe";
/// The `si_code` of a signal that no process has sent.
const SI_KERNEL: i32 = 0x80;
const CAUGHT: [Signal; 8] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD,
];

pub(crate) fn is_launcher() -> bool {
    env::args_os().next().is_some_and(|name| name == LAUNCHER)
}

/// The launcher. It returns only if the command cannot be executed, with a shell's status.
pub(crate) fn launch() -> Result<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let (parent, program) = (arguments.next(), arguments.next());
    let program = program.context("no command")?;
    // SIGKILL is the one signal that rxectl cannot pass on by itself.
    prctl::set_pdeathsig(SIGKILL)?;
    let has_parent = parent == Some(getppid().to_string().into());
    ensure!(has_parent, "ended before the command started");
    SigSet::from_iter(CAUGHT).thread_unblock()?;
    let error = Command::new(&program).args(arguments).exec();
    say!("cannot run {}: {error}", program.to_string_lossy());
    Ok(ExitCode::from(match error.kind() {
        io::ErrorKind::NotFound => 127,
        _ => 126,
    }))
}

/// Prepares to run a program with its arguments.
pub(crate) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(SELF);
    command.arg0(LAUNCHER).arg(process::id().to_string());
    command.args(words);
    command
}

/// Whether this process has children, as after a shell's `server & exec rxectl ...`.
pub(crate) fn has_any() -> bool {
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::All, peek).is_ok()
}

/// Does the work in a new process, since a session would take in the children of this one.
pub(crate) fn restart_childless() -> Result<ExitCode> {
    let mut words: Vec<_> = env::args_os().collect();
    words[0] = env::current_exe()?.into();
    let mut child = Child::spawn(&mut command(&words))?;
    loop {
        if let Some(status) = child.relay(Duration::MAX)? {
            return Ok(end_like(status));
        }
    }
}

/// Ends this process by `signal`. If that is ignored, the exit status tells of it as a shell's does.
pub(crate) fn end_by(signal: Signal) -> ! {
    // A core dump of rxectl would overwrite the command's.
    let _ = prctl::set_dumpable(false);
    let _ = SigSet::from(signal).thread_unblock();
    // Rust's handler for stack overflows swallows the first SIGSEGV or SIGBUS.
    let _ = raise(signal).and_then(|()| raise(signal));
    process::exit(128 + signal as i32)
}

/// Ends this process as the command has ended.
pub(crate) fn end_like(status: ExitStatus) -> ExitCode {
    match status.signal() {
        Some(number) => match Signal::try_from(number) {
            Ok(signal) => end_by(signal),
            Err(_) => (128 + number as u8).into(),
        },
        None => (status.code().unwrap_or(1) as u8).into(),
    }
}

/// The children of this process, living or not.
fn children() -> Vec<Pid> {
    let own = process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name may hold any bytes. The state and the parent follow it.
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        (parent == own).then(|| Pid::from_raw(pid))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(child).collect()
}

pub(crate) enum Event {
    Ended(ExitStatus),
    /// For rxectl. The terminal sends its signals to the whole process group.
    Signal {
        signal: Signal,
        from_terminal: bool,
    },
}

pub(crate) struct Child {
    process: process::Child,
    signals: SignalFd,
    /// The signals that have ended orphans of the command.
    pub(crate) orphan_signals: SigSet,
}

impl Child {
    /// From now on, signals for rxectl arrive as events.
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let caught = SigSet::from_iter(CAUGHT);
        caught.thread_block()?;
        Ok(Self {
            signals: SignalFd::with_flags(&caught, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            process: command.spawn().context("cannot start the command")?,
            orphan_signals: SigSet::empty(),
        })
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    /// Waits for at most `time`.
    pub(crate) fn wait(&mut self, time: Duration) -> Result<Option<Event>> {
        let mut fds = [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)];
        poll(&mut fds, time.try_into().unwrap_or(PollTimeout::MAX))?;
        if let Some(info) = self.signals.read_signal()? {
            let signal = Signal::try_from(info.ssi_signo as i32)?;
            if signal != SIGCHLD {
                let from_kernel = info.ssi_code == SI_KERNEL;
                return Ok(Some(Event::Signal {
                    signal,
                    from_terminal: from_kernel && matches!(signal, SIGINT | SIGQUIT),
                }));
            }
            let command = self.pid();
            for orphan in children().into_iter().filter(|&pid| pid != command) {
                self.reap(orphan);
            }
        }
        let status = self.process.try_wait();
        let status = status.context("cannot wait for the command")?;
        Ok(status.map(Event::Ended))
    }

    /// Like [`Self::wait`], but passes signals on, and returns the status once there is one.
    pub(crate) fn relay(&mut self, time: Duration) -> Result<Option<ExitStatus>> {
        match self.wait(time)? {
            Some(Event::Ended(status)) => return Ok(Some(status)),
            Some(Event::Signal {
                signal,
                from_terminal: false,
            }) => kill(self.pid(), signal)?,
            _ => (),
        }
        Ok(None)
    }

    /// Returns whether `pid` is a child that still runs. If so, no other process can get its number.
    fn reap(&mut self, pid: Pid) -> bool {
        let status = waitpid(pid, Some(WaitPidFlag::WNOHANG));
        if let Ok(WaitStatus::Signaled(_, signal, _)) = status {
            self.orphan_signals.add(signal);
        }
        status == Ok(WaitStatus::StillAlive)
    }

    /// Kills all descendants. Each generation becomes our children when the one before it dies.
    pub(crate) fn kill_all(&mut self) -> Result<()> {
        while has_any() {
            let mut generation = children();
            ensure!(!generation.is_empty(), "/proc does not show the command");
            generation.retain(|&pid| self.reap(pid));
            for &pid in &generation {
                kill(pid, SIGKILL).with_context(|| format!("cannot end process {pid}"))?;
            }
            for pid in generation {
                let _ = waitpid(pid, None);
            }
        }
        Ok(())
    }
}
