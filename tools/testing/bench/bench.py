#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Compares rxe_rs, rdma_rxe and TCP on a veth link. Runs in the guest: use `make bench`."""

import argparse
import json
import os
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from cases import CASES, Case
from measure import MeasurementFailed, measure_rdma, measure_tcp, network, set_loss, shell

# The driver and the provider of each. "stock" is rxe_rs with rdma-core's provider.
SETUPS = {
    "rxe_rs": ("rxe_rs", "own"),
    "stock": ("rxe_rs", "stock"),
    "rdma_rxe": ("rdma_rxe", "stock"),
    "tcp": (os.environ["RXE_DRIVER"], "stock"),
}
CONTENDERS = tuple(SETUPS)

# By case and contender. A failed run is None.
Samples = dict[str, dict[str, list[float | None]]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="cases: " + " ".join(case.name for case in CASES)
    )
    parser.add_argument("pattern", nargs="?", default="", help="regular expression for the cases")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2, help="length of a throughput run")
    parser.add_argument("--only", action="append", choices=CONTENDERS, help="may be repeated")
    options = parser.parse_args()
    options.cases = [case for case in CASES if re.search(options.pattern, case.name)]
    if not options.cases:
        parser.error("no case matches")
    if min(options.runs, options.seconds) < 1:
        parser.error("--runs and --seconds must be positive")
    return options


def take_turn(contender: str, options: argparse.Namespace, samples: Samples) -> None:
    tcp = contender == "tcp"
    loss = 0.0
    with network(*SETUPS[contender]):
        # Lossless cases first, because loss turns the offloads off for good.
        for case in sorted(options.cases, key=lambda case: case.loss_percent):
            if tcp and not case.comparable_with_tcp:
                continue
            if case.transport == "XRC" and contender != "rxe_rs":
                continue
            if case.loss_percent != loss:
                loss = case.loss_percent
                set_loss(loss)
            value = None
            try:
                value = (measure_tcp if tcp else measure_rdma)(case, options.seconds)
                progress = f"{value:.1f} {case.metric.value}"
            except MeasurementFailed as error:
                progress = f"failed: {error}"
            print(f"  {contender:9} {case.name:14} {progress}", file=sys.stderr)
            samples[case.name][contender].append(value)


def table_row(case: Case, samples: Samples) -> list[str]:
    medians, cells = {}, []
    for contender in CONTENDERS:
        runs = samples[case.name].get(contender, [])
        values = [value for value in runs if value is not None]
        if values:
            medians[contender] = statistics.median(values)
        cell = f"{medians[contender]:,.1f}" if values else "-"
        cells.append(cell if len(values) == len(runs) else f"{cell}!")
    for other in CONTENDERS[1:]:
        known = "rxe_rs" in medians and medians.get(other)
        cells.append(f"{medians['rxe_rs'] / medians[other]:.2f}x" if known else "-")
    return [case.name, case.metric.value, *cells]


def main() -> int:
    options = parse_options()
    samples: Samples = defaultdict(lambda: defaultdict(list))
    shell("rxe-driver unload")
    for run in range(options.runs):
        print(f"run {run + 1} of {options.runs}", file=sys.stderr)
        for contender in options.only or CONTENDERS:
            take_turn(contender, options, samples)
    (Path(os.environ["RXE_OUT"]) / "bench.json").write_text(json.dumps(samples, indent=1))

    heading = ["case", "unit", *CONTENDERS, *(f"/ {other}" for other in CONTENDERS[1:])]
    print(f"\nMedians of {options.runs} runs, under emulation. For latency, lower is better.")
    print("rxe_rs has its own provider; stock is rxe_rs with that of rdma-core.\n")
    for name, unit, *cells in [heading, *(table_row(case, samples) for case in options.cases)]:
        print(f"{name:15}{unit:6}" + "".join(f"{cell:>11}" for cell in cells))
    failed = any(None in runs for case in samples.values() for runs in case.values())
    if failed:
        print("\n! Some runs failed, and are not in the median.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
