# SPDX-License-Identifier: GPL-2.0
"""What a guest is made of, its processors, memory and kernel, and how QEMU is told so."""

import argparse
from pathlib import Path
from typing import NamedTuple

BUILD = Path(__file__).resolve().parents[3] / "build"

KERNEL_ARGUMENTS = (
    "quiet panic=-1 oops=panic softlockup_panic=1 hung_task_panic=1 "
    "sysrq_always_enabled printk.devkmsg=on nokaslr mitigations=off cryptomgr.notests"
)


class Architecture(NamedTuple):
    triplet: str
    emulator: str
    cpu: str
    root: Path  # Holds the programs that the guest runs.
    serial: str  # The name of a serial port, less its number.
    arguments: str = ""


AMD64 = Architecture(
    "x86_64-linux-gnu",
    "qemu-system-x86_64",
    # TCG copies byte by byte when the guest believes that string instructions are fast.
    "max,-erms,-fsrm",
    Path("/"),
    "ttyS",
    "no_timer_check tsc=reliable",
)
ARM64 = Architecture(
    "aarch64-linux-gnu",
    # The keyboard is for SysRq. QEMU complains when the guest sets its repeat rate.
    "qemu-system-aarch64 -machine virt,gic-version=3 -device virtio-keyboard-pci",
    # It has each page size, but no pointer authentication, which is slow to emulate.
    "neoverse-n1",
    Path("/opt/arm64"),
    "ttyAMA",
)


class Kernel(NamedTuple):
    name: str
    directory: Path
    build: Path  # Holds what is built for this kernel.
    architecture: Architecture = AMD64
    memory_mib: int = 2048
    slowdown: int = 1  # Time limits are this many times as long.
    arguments: str = ""


STOCK = Kernel("stock", Path("/opt/kernel"), BUILD)
# Slab debugging turns off the per-CPU sheaves, whose stale pointers hide leaks from kmemleak.
DEBUG = Kernel("debug", Path("/opt/debug-kernel"), BUILD / "debug", AMD64, 3072, 10, "slab_debug=Z")


def kernel_of(index: int, options: argparse.Namespace) -> Kernel:
    """The kernel of guest `index`."""
    if flavour := options.kernel:
        architecture = ARM64 if "arm64" in flavour else AMD64
        directory, build = Path("/opt/kernels", flavour), BUILD / "kernels" / flavour
        return Kernel(flavour, directory, build, architecture)
    return DEBUG if options.debug and not index else STOCK


def processors(architecture: Architecture, options: argparse.Namespace) -> str:
    if options.count_instructions:
        return f"-accel tcg -smp 1 -icount shift=0,sleep=off -cpu {architecture.cpu}"
    smp = f"-smp {options.possible_cpus or options.cpus},sockets={options.nodes}"
    if options.kvm:
        return f"-accel kvm {smp} -cpu host"
    return f"-accel tcg,thread=multi {smp} -cpu {architecture.cpu}"


def memory(total_mib: int, nodes: int) -> str:
    """Each NUMA node has one socket and an equal share of the memory."""
    share = total_mib // nodes
    arguments = [f"-m {share * nodes}M"]
    for node in range(nodes if nodes > 1 else 0):
        arguments += [
            f"-object memory-backend-ram,id=node{node},size={share}M",
            f"-numa node,nodeid={node},memdev=node{node}",
            f"-numa cpu,node-id={node},socket-id={node}",
        ]
    return " ".join(arguments)


def qemu(kernel: Kernel, options: argparse.Namespace, job: Path) -> str:
    """The start of the command that boots `kernel` for `job`."""
    architecture = kernel.architecture
    arguments = [KERNEL_ARGUMENTS, architecture.arguments, kernel.arguments]
    arguments += [f"console={architecture.serial}0", f"job={job}"]
    # Under emulation, the kernel does not count an empty socket as a possible CPU.
    if options.possible_cpus:
        arguments.append(f"maxcpus={options.cpus}")
    return f"""
        {architecture.emulator} -nodefaults -no-reboot -display none -nic none
        {processors(architecture, options)} {memory(kernel.memory_mib, options.nodes)}
        -kernel {kernel.directory}/vmlinuz -append '{" ".join(arguments)}'
    """
