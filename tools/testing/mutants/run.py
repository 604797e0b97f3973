#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Usage: run.py [PATTERN]

Runs inside the lab: puts each bug that PATTERN selects into a copy of the source, one at a time.
A case passes if that builds and the tests then fail. The output is KTAP.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bugs import HANDSHAKES, PARSERS, PROTOCOL, Edit

BUILD = Path("build").absolute()
COPY = BUILD / "mutants/source"
CARGO_SETTINGS = {
    "CARGO_HOME": str(BUILD / "cargo/home"),
    "CARGO_TARGET_DIR": str(BUILD / "mutants/target"),
    "CARGO_INCREMENTAL": "1",
}
TIME_LIMIT = 1800
FUZZER_RUNS = 3_000_000


class Escape(Exception):
    """A bug was not put in, or was not caught."""


def run(directory: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["timeout", str(TIME_LIMIT), *command],
        cwd=directory,
        env=os.environ | CARGO_SETTINGS,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def test(crate: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    if crate == "fuzz":
        return run(COPY, "tools/testing/fuzz/run", *arguments)
    cargo = ["cargo", "test", "--offline", "--release", "--config=profile.release.opt-level=1"]
    if crate == "handshakes":
        arguments = ("--", "--nocapture", "--skip", "module::", "--skip", "callers::", *arguments)
    return run(COPY / "tools/testing" / crate, *cargo, *arguments)


@contextmanager
def edited(edits: list[Edit]) -> Iterator[None]:
    originals = {edit.path: (COPY / edit.path).read_text() for edit in edits}
    try:
        for path, old, new in edits:
            text = (COPY / path).read_text()
            if text.count(old) != 1:
                raise Escape(f"{path} has {old!r} {text.count(old)} times")
            (COPY / path).write_text(text.replace(old, new))
        yield
    finally:
        for path, text in originals.items():
            (COPY / path).write_text(text)


def try_protocol_bug(name: str) -> str:
    with edited([PROTOCOL[name]]):
        output = test("sim").stdout
    failed = re.findall(r"^test (\w+)::\S+ \.\.\. FAILED", output, re.MULTILINE)
    if not failed:
        raise Escape(output)
    return "failed: " + ", ".join(f"{failed.count(kind)} in {kind}" for kind in sorted(set(failed)))


def try_parser_bug(name: str) -> str:
    fuzzer, edit = PARSERS[name]
    with edited([edit]):
        output = test("fuzz", "--runs", str(FUZZER_RUNS), fuzzer).stdout
    if not (f"not ok 1 {fuzzer}" in output and "deadly signal" in output):
        raise Escape(output)
    return f"found by {fuzzer}"


def try_handshake_bug(name: str) -> str:
    check, edits = HANDSHAKES[name]
    with edited(edits):
        output = test("handshakes", check).stdout
    verdict = re.search(
        "^assertion.*(lost a wake-up|work outlasted its stop)|^(lost a wake-up)",
        output,
        re.MULTILINE,
    )
    if not verdict:
        raise Escape(output)
    return f"{check}: {verdict[1] or verdict[2]}"


def main(pattern: str = "") -> int:
    shutil.rmtree(COPY, ignore_errors=True)
    for directory in ("include", "rxe_rs", "tools"):
        # With new times, since the last build was of a bug.
        shutil.copytree(directory, COPY / directory, copy_function=shutil.copy)
    print("KTAP version 1")
    number = failures = 0
    for crate, names, try_bug in (
        ("sim", list(PROTOCOL), try_protocol_bug),
        ("fuzz", list(PARSERS), try_parser_bug),
        ("handshakes", list(HANDSHAKES), try_handshake_bug),
    ):
        selected = [name for name in names if re.search(pattern, f"{crate}: {name}")]
        if selected and (sound := test(crate)).returncode:
            sys.exit(f"{sound.stdout}\nthe tests fail without a bug")
        for name in selected:
            number += 1
            try:
                print(f"ok {number} {crate}: {name} # {try_bug(name)}", flush=True)
            except Escape as escape:
                failures += 1
                print(re.sub("(?m)^", "# ", str(escape)[-2000:]))
                print(f"not ok {number} {crate}: {name}", flush=True)
    print(f"1..{number}")
    return int(failures > 0 or number == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
