# SPDX-License-Identifier: GPL-2.0
"""KTAP for the suites in Python. Like ktap.sh, it prints the plan last."""

import re
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn


class Suite:
    def __init__(self, pattern: str = "") -> None:
        self.pattern = re.compile(pattern)
        self.count = 0
        self.failures = 0
        print("KTAP version 1", flush=True)

    def selects(self, name: str) -> bool:
        return self.pattern.search(name) is not None

    def report(self, name: str, failure: str = "", skip_reason: str = "") -> None:
        self.count += 1
        self.failures += bool(failure)
        for line in failure.splitlines():
            print(f"# {line}")
        directive = f" # SKIP {skip_reason}" if skip_reason and not failure else ""
        print(f"{'not ok' if failure else 'ok'} {self.count} {name}{directive}", flush=True)

    def check(self, name: str, case: Callable[[], None]) -> None:
        if not self.selects(name):
            return
        try:
            case()
        except Exception:
            self.report(name, failure=traceback.format_exc(limit=-3))
        else:
            self.report(name)

    def finish(self) -> NoReturn:
        print(f"1..{self.count}")
        sys.exit(1 if self.failures or not self.count else 0)
