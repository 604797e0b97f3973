#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Shows RDMA traffic between two namespaces. Runs in the guest: use `make demo`."""

import os
import subprocess
import time

from cases import CASES, Case, Metric
from measure import SERVER, TIME_LIMIT, inside, measure_rdma, shell

SHOWN = ("send-lat", "write-lat", "read-lat", "write-rate", "write-bw", "read-bw", "send-bw")


def rping() -> None:
    command = ["timeout", str(TIME_LIMIT), "rping", "-V", "-C", "3", "-S", "40", "-a", SERVER]
    with subprocess.Popen([*inside(1), *command, "-s"], stderr=subprocess.DEVNULL) as server:
        while server.poll() is None and "LISTEN" not in shell("rdma resource show cm_id"):
            time.sleep(0.05)
        subprocess.run([*inside(0), *command, "-c", "-v"], check=True)


def show(case: Case) -> None:
    size = f"{case.size >> 10} KiB" if case.metric is Metric.BANDWIDTH else f"{case.size} B"
    label = f"{size:>6} {case.operation} {case.metric.name.lower()}"
    print(f"{label:24}{measure_rdma(case, 1):10,.0f} {case.metric.value}", flush=True)


def main() -> None:
    print(f"Linux {os.uname().release} with {os.environ['RXE_DRIVER']} loaded\n", flush=True)
    shell("rxe-pair up")
    for side in (0, 1):
        subprocess.run([*inside(side), "rdma", "link", "show", f"rxe{side}/1"], check=True)
    print("\nrping, with checked data:", flush=True)
    rping()
    print("\nperftest, RC, on two emulated CPUs:", flush=True)
    for case in CASES:
        if case.name in SHOWN:
            show(case)
    if (os.environ["RXE_DRIVER"], os.environ["RXE_PROVIDER"]) == ("rxe_rs", "own"):
        print("\nperftest, XRC:", flush=True)
        show(Case("send", "send", Metric.LATENCY, size=64, transport="XRC"))
        show(Case("write", "write", transport="XRC"))


if __name__ == "__main__":
    main()
