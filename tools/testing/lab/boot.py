# SPDX-License-Identifier: GPL-2.0
"""Runs inside the lab: boots the guests for tools/testing/vm and judges how they ended."""

import argparse
import contextlib
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import BinaryIO

from cable import MODELS, End, cable
from machine import BUILD, kernel_of, qemu
from profiler import Profiler

LAB_SCRIPTS = Path(__file__).resolve().parent
CHECKOUT = LAB_SCRIPTS.parents[2]

DEFAULT_PROVIDERS = {"rxe_rs": "own", "rdma_rxe": "stock"}

TIMED_OUT = 124
KERNEL_FAILED = 125
LOG_LINES_SHOWN = 300
BOOT_ATTEMPTS = 2

SHARING = "security_model=none,multidevs=remap"
KERNEL_TROUBLE = re.compile(
    r"WARNING:|\bBUG:|kernel BUG|Oops|Kernel panic|general protection fault|UBSAN:|cut here"
    r"|(soft|hard) lockup|detected (expedited )?stall|blocked for more than"
    r"|waiting for \S+ to become free|rust_kernel: panicked|vm: kernel tainted"
    r"|vm: debug check failed"
)


class EmulatorCrash(Exception):
    """QEMU aborted while the guests were booting, before anything under test had run."""


class Output:
    """Passes on a file that the guest appends to."""

    def __init__(self, path: Path, sink: BinaryIO, prefix: bytes) -> None:
        path.touch()
        self.source = path.open("rb")
        self.sink = sink
        self.prefix = prefix
        self.partial_line = b""

    def forward(self, final: bool) -> None:
        data = self.source.read()
        if self.prefix:
            *lines, self.partial_line = (self.partial_line + data).split(b"\n")
            if final and self.partial_line:
                lines.append(self.partial_line)
            data = b"".join(self.prefix + line + b"\n" for line in lines)
        self.sink.write(data)
        self.sink.flush()


class Guest:
    """One QEMU process. It talks to the host through the files of its directory."""

    def __init__(self, index: int, run: Path, options: argparse.Namespace, end: End) -> None:
        self.name = f"{'peer' if index else 'guest'} ({options.driver[index]})"
        self.directory = run / str(index)
        self.directory.mkdir()
        self.kernel = kernel_of(index, options)
        initramfs = self.prepare_files()
        self.write_job(index, options)
        prefix = b"# peer: " if index else b""
        self.outputs = [
            Output(self.directory / "stdout", sys.stdout.buffer, prefix),
            Output(self.directory / "stderr", sys.stderr.buffer, prefix),
        ]
        self.monitor, monitor = socket.socketpair()
        self.profiler = Profiler(self.directory, self.monitor)
        relative = self.directory.relative_to(BUILD)
        root = options.root or self.kernel.architecture.root
        command = shlex.split(f"""
            setpriv --pdeathsig KILL {qemu(self.kernel, options, relative)}
            -initrd {initramfs.relative_to(BUILD)}
            -virtfs local,path={root},mount_tag=root,{SHARING},readonly=on
            -virtfs local,path=vm,mount_tag=vm,{SHARING}
            -serial file:{relative}/kernel.log
            -chardev socket,id=monitor,fd={monitor.fileno()} -mon monitor
        """)
        command += end.arguments
        if options.interactive:
            command += ["-chardev", "stdio,id=terminal,signal=off", "-serial", "chardev:terminal"]
        if options.dry_run:
            print(shlex.join(command))
            sys.exit()
        self.process = subprocess.Popen(
            command,
            cwd=BUILD,
            pass_fds=[inherited.fileno() for inherited in (monitor, *end.sockets)],
            stdin=None if options.interactive else subprocess.DEVNULL,
        )
        monitor.close()

    def prepare_files(self) -> Path:
        """Provides the guest with its module, and returns its initramfs."""
        # A private copy, so that a rebuild does not change the module under a running guest.
        # Without debug information, it loads faster.
        module = self.kernel.build / "rxe_rs.ko"
        architecture = self.kernel.architecture
        if module.exists():
            strip = f"{architecture.triplet}-strip"
            subprocess.run([strip, "-g", "-o", self.directory / module.name, module], check=True)
        image = self.kernel.build / "initramfs.cpio"
        image.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [LAB_SCRIPTS / "make-initramfs", image, self.kernel.directory, architecture.root],
            check=True,
        )
        return image

    def write_job(self, index: int, options: argparse.Namespace) -> None:
        size = shutil.get_terminal_size()
        settings = {
            "RXE_CHECKOUT": options.checkout,
            "RXE_DRIVER": options.driver[index],
            "RXE_PROVIDER": options.provider or DEFAULT_PROVIDERS[options.driver[index]],
            "RXE_KERNEL": self.kernel.name,
            # A peer waits for the slower guest.
            "RXE_SLOWDOWN": str(kernel_of(0, options).slowdown),
            "RXE_GUEST": str(index),
        }
        lines = [f"export {name}={shlex.quote(value)}" for name, value in settings.items()]
        terminal = f"rows {size.lines} cols {size.columns}" if options.interactive else ""
        lines += [f"terminal='{terminal}'", f"export tty=/dev/{self.kernel.architecture.serial}1"]
        lines += [f"export nic={options.nic}", f"set -- {shlex.join(options.command)}", ""]
        (self.directory / "job").write_text("\n".join(lines), errors="surrogateescape")

    def running(self) -> bool:
        return self.process.poll() is None

    def has_booted(self) -> bool:
        return (self.directory / "booted").exists()

    def forward_output(self, final: bool = False) -> None:
        for output in self.outputs:
            output.forward(final)

    def log_backtraces(self) -> None:
        """Makes the kernel log its blocked tasks and what each CPU is doing."""
        for key in "wl":
            with contextlib.suppress(OSError):
                self.monitor.sendall(f"sendkey alt-sysrq-{key}\n".encode())
            time.sleep(1)

    def stop(self) -> None:
        # Unlike SIGKILL, this lets QEMU restore the terminal.
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self.monitor.sendall(b"quit\n")
            self.process.wait(5)
        self.process.kill()
        self.process.wait()

    def kernel_log(self) -> list[str]:
        path = self.directory / "kernel.log"
        return path.read_text(errors="replace").splitlines() if path.exists() else []

    def first_trouble(self) -> int | None:
        lines = enumerate(self.kernel_log())
        return next((number for number, line in lines if KERNEL_TROUBLE.search(line)), None)

    def status(self) -> int:
        """The verdict on a guest that has ended by itself."""
        path = self.directory / "status"
        status = path.read_text().strip() if path.exists() else ""
        return int(status) if status and self.first_trouble() is None else KERNEL_FAILED

    def show_kernel_log(self) -> None:
        lines = self.kernel_log()
        trouble = self.first_trouble()
        start = max(0, len(lines) - LOG_LINES_SHOWN if trouble is None else trouble - 20)
        if lines:
            report(f"kernel log of the {self.name}:")
            print(*lines[start : start + LOG_LINES_SHOWN], sep="\n", file=sys.stderr)


def report(message: str) -> None:
    print(f"vm: {message}", file=sys.stderr)


def supervise(guests: list[Guest], timeout: int) -> int:
    """Waits until all guests have ended, one has failed, or time is up."""
    deadline = time.monotonic() + timeout
    waiting = list(guests)
    while waiting:
        time.sleep(0.1)
        for guest in list(waiting):
            guest.profiler.sample_for(0.1)
            guest.forward_output()
            if not guest.running():
                waiting.remove(guest)
                aborted = guest.process.returncode == -signal.SIGABRT
                if aborted and not any(guest.has_booted() for guest in guests):
                    raise EmulatorCrash
                if status := guest.status():
                    return status
        if waiting and time.monotonic() > deadline:
            for guest in waiting:
                guest.log_backtraces()
            report(f"timed out after {timeout} s")
            return TIMED_OUT
    return 0


def run_guests(run: Path, options: argparse.Namespace) -> int:
    (run / "shared").mkdir()
    ends = cable(options.nic, options.queues) if len(options.driver) == 2 else [End([], [])]
    guests: list[Guest] = []
    try:
        for index, end in enumerate(ends):
            guests.append(Guest(index, run, options, end))
        status = supervise(guests, options.timeout)
    finally:
        for guest in guests:
            guest.stop()
    for guest in guests:
        guest.forward_output(final=True)
        guest.profiler.report()
    for guest in guests:
        trouble = guest.first_trouble()
        if status:
            guest.show_kernel_log()
        if trouble is not None:
            report(f"the kernel of the {guest.name} failed: {guest.kernel_log()[trouble]}")
            status = KERNEL_FAILED
    if status == KERNEL_FAILED and not (guests[0].directory / "status").exists():
        report("the guest stopped before the script had ended")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", action="append", required=True, help="one for each guest")
    parser.add_argument("--provider", help="by default, the one that goes with each driver")
    parser.add_argument("--timeout", type=int)
    parser.add_argument("--interactive", action="store_true")
    parser.add_argument("--count-instructions", action="store_true")
    parser.add_argument("--debug", action="store_true")
    parser.add_argument("--kernel", help="a flavour of Debian's, if not the stock kernel")
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--possible-cpus", type=int)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--nic", choices=MODELS, default="virtio_net")
    parser.add_argument("--queues", type=int, default=1)
    parser.add_argument("--kvm", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--root", help="the guest's root, if not that of its architecture")
    parser.add_argument("--checkout", default=str(CHECKOUT), help="where the guest finds it")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    options.command = options.command[1:]  # Less the "--".
    usual_timeout = 900 * kernel_of(0, options).slowdown
    options.timeout = options.timeout or (8 * 3600 if options.interactive else usual_timeout)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))

    (BUILD / "vm/out").mkdir(parents=True, exist_ok=True)
    # On a busy host, TCG has been seen to fail an assertion in iotlb_to_section().
    for _ in range(BOOT_ATTEMPTS):
        with tempfile.TemporaryDirectory(prefix="run-", dir=BUILD / "vm") as run:
            try:
                return run_guests(Path(run), options)
            except EmulatorCrash:
                report("QEMU aborted while booting")
    return KERNEL_FAILED


if __name__ == "__main__":
    sys.exit(main())
