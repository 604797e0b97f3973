#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Checks, without building anything, that the text which each bug replaces occurs exactly once."""

import sys
from pathlib import Path

from bugs import HANDSHAKES, PARSERS, PROTOCOL


def main() -> int:
    edits = [
        *PROTOCOL.values(),
        *(edit for _, edit in PARSERS.values()),
        *(edit for _, group in HANDSHAKES.values() for edit in group),
    ]
    failed = False
    for path, old, _ in edits:
        if (count := Path(path).read_text().count(old)) != 1:
            print(f"{path} has {old!r} {count} times")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
