# SPDX-License-Identifier: GPL-2.0
"""Samples where a guest's CPUs are, through QEMU's monitor, while `rxe-profile` runs in it.

This costs the guest nothing, and sees code that runs with interrupts off.
"""

import bisect
import contextlib
import re
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

PAUSE = 0.001
ROWS = 30
PROMPT = b"(qemu) "
INSTRUCTION_POINTER = re.compile(rb"\b(?:RIP|PC)=([0-9a-f]+)")


class Profiler:
    def __init__(self, directory: Path, monitor: socket.socket) -> None:
        self.request = directory / "profiling"
        self.symbols = directory / "kallsyms"
        self.monitor = monitor
        # By label and CPU, how often each address was seen.
        self.samples: dict[tuple[str, int], Counter[int]] = defaultdict(Counter)

    def sample_for(self, seconds: float) -> None:
        """Takes samples for that long, if the guest asks for them."""
        deadline = time.monotonic() + seconds
        # The request, or QEMU, may go at any moment.
        with contextlib.suppress(OSError):
            label = self.request.read_text().strip()
            while label and time.monotonic() < deadline:
                for cpu, address in enumerate(self.instruction_pointers()):
                    self.samples[label, cpu][address] += 1
                time.sleep(PAUSE)

    def instruction_pointers(self) -> list[int]:
        self.monitor.sendall(b"info registers -a\n")
        reply = b""
        while not reply.endswith(PROMPT) or not INSTRUCTION_POINTER.search(reply):
            if not (data := self.monitor.recv(1 << 16)):
                raise ConnectionError
            reply += data
        return [int(digits, 16) for digits in INSTRUCTION_POINTER.findall(reply)]

    def report(self) -> None:
        if not self.samples or not self.symbols.exists():
            return
        demangled = subprocess.check_output(
            ["c++filt", "--no-verbose"], input=self.symbols.read_text(), text=True
        )
        fields = (line.split(" ", 2) for line in demangled.splitlines())
        table = sorted((int(address, 16), name.split("\t")[0]) for address, _, name in fields)
        for (label, cpu), addresses in self.samples.items():
            functions: Counter[str] = Counter()
            for address, count in addresses.items():
                index = bisect.bisect(table, address, key=lambda symbol: symbol[0])
                functions[table[index - 1][1] if address >> 63 else "(user space)"] += count
            print(f"\n{label}, CPU {cpu}, {functions.total()} samples", file=sys.stderr)
            for name, count in functions.most_common(ROWS):
                print(f"{count / functions.total():6.1%}  {name[:120]}", file=sys.stderr)
