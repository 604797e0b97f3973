#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Runs in the lab, before and after the guests: report.py stages|table [OPTION]... [PATTERN]"""

import json
import statistics
import sys
from pathlib import Path

from cases import CONTENDERS, Case, Stage, parse_options
from curves import draw

OUT = Path("build/vm/out")
RATIOS = (("rxe_rs", "rdma_rxe"), ("stock", "rdma_rxe"), ("rxe_rs", "tcp"), ("rxe_rs", "floor"))
RATIO_TITLES = ("own/C", "stock/C", "own/tcp", "own/floor")

# By case and contender. A failed run is None.
Samples = dict[str, dict[str, list[float | None]]]
Medians = dict[str, dict[str, float]]


def medians_of(samples: Samples) -> Medians:
    return {
        name: {
            contender: statistics.median(values)
            for contender, runs in by_contender.items()
            if (values := [value for value in runs if value is not None])
        }
        for name, by_contender in samples.items()
    }


def row(case: Case, samples: Samples, medians: Medians) -> list[str]:
    own = medians[case.name]
    cells = []
    for contender in CONTENDERS:
        value = own.get(contender)
        cell = "-" if value is None else f"{value:,.{(value < 1000) + (value < 10)}f}"
        cells.append(cell + ("!" if None in samples[case.name].get(contender, []) else ""))
    peers = medians.get(case.baseline, {}) | own
    for ours, theirs in RATIOS:
        known = ours in own and peers.get(theirs)
        cells.append(f"{own[ours] / peers[theirs]:.2f}" if known else "-")
    return [case.name, case.metric.value, *cells]


def main() -> int:
    options = parse_options(sys.argv[2:])
    stages = [stage for stage in Stage if any(case.stage is stage for case in options.cases)]
    if sys.argv[1] == "stages":
        print(*(stage.value for stage in stages))
        return 0

    samples: Samples = {}
    for stage in stages:
        part = OUT / f"bench-{stage.value}.json"
        samples |= json.loads(part.read_text())
        part.unlink()
    medians = medians_of(samples)
    (OUT / "bench.json").write_text(json.dumps({"samples": samples, "medians": medians}, indent=1))
    cases = [case for case in options.cases if case.name in samples]
    print(f"\nMedians of {options.runs} runs, emulated. Lower is better for µs, insns and times.")
    print("rxe_rs has its own provider; stock is rxe_rs with that of rdma-core; C is rdma_rxe.\n")
    rows = [row(case, samples, medians) for case in cases]
    for name, unit, *cells in [["case", "unit", *CONTENDERS, *RATIO_TITLES], *rows]:
        print(f"{name:17}{unit:6}" + "".join(f"{cell:>10}" for cell in cells))
    if curves := [case for case in cases if case.curve]:
        (OUT / "curves.svg").write_text(draw(curves, medians))
        print(f"\nThe plot is {OUT / 'curves.svg'}.")
    failed = any(None in runs for case in samples.values() for runs in case.values())
    if failed:
        print("\n! Some runs failed, and are not in the median.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
