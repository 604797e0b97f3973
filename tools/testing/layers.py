#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Checks the layers of the module and of the provider. Run it from the root of the checkout.

- A layer names only itself and the layers below it.
- The pure layers name nothing but themselves and `core`, except that their tests may use `std`.
- Only the module's `os` names the C bindings. `queue::abi` may name those in `os::uapi`.
- Each source file opens with a comment that says what it is for.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Name = tuple[str, ...]

MODULE = Path("rxe_rs")
PURE = {"control", "roce", "sched"}
# For each crate, the height of each layer. Layers of one height do not use each other.
HEIGHTS = {
    MODULE: dict.fromkeys(["os", *PURE], 0)
    | {"memory": 1, "session": 1, "queue": 2, "datapath": 3, "verbs": 4},
    Path("tools/provider/src"): {"ffi::sys": 0, "queue": 1, "strict": 1, "ffi::verbs": 2},
}
OTHER_CRATES = {"alloc", "kernel", "macros", "pin_init", "std", "zerocopy", "zerocopy_derive"}

NOT_CODE = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'""")
TOKEN = re.compile(r"::|\w+|\S")
OPENING = re.compile(r"(//|/\*) SPDX-.*\n\s*(//! |/\*[\s*]*)\S")


class Use(NamedTuple):
    """A path in the source, and the module in which it stands."""

    line: int
    path: Name
    module: Name


def expand(tokens: list[str], at: int, prefix: Name = ()) -> tuple[list[Name], int]:
    """The paths in the tree that starts at `at`, such as `a::{b, c::d}`, and where it ends."""
    if tokens[at] != "{":
        path = (*prefix, tokens[at])
        return expand(tokens, at + 2, path) if tokens[at + 1] == "::" else ([path], at + 1)
    paths: list[Name] = []
    while tokens[at] != "}" and tokens[at + 1] != "}":
        branch, at = expand(tokens, at + 1, prefix)
        paths += branch
        while tokens[at] not in (",", "}"):
            at += 1
    return paths, tokens.index("}", at) + 1


def uses(source: str, module: Name) -> Iterator[Use]:
    """Every path in `source`, whether it is imported or written out."""
    code = NOT_CODE.sub(lambda match: "\n" * match[0].count("\n"), source)
    lines, tokens = [], []
    for number, text in enumerate(code.split("\n"), 1):
        for token in TOKEN.findall(text):
            lines.append(number)
            tokens.append(token)
    tokens.append("")
    # The module inside each open brace.
    scopes = [module]
    at = 0
    while token := tokens[at]:
        if token.isidentifier() and tokens[at + 1] == "::":
            paths, end = expand(tokens, at)
            yield from (Use(lines[at], path, scopes[-1]) for path in paths)
            at = end
            continue
        if token == "{":
            scopes.append((*scopes[-1], tokens[at - 1]) if tokens[at - 2] == "mod" else scopes[-1])
        elif token == "}":
            scopes.pop()
        at += 1


def resolve(use: Use) -> Name | None:
    """The path from the root of the crate, if it starts with `crate` or `super`."""
    path, module = use.path, use.module
    if path[0] == "crate":
        return path[1:]
    while path[:1] == ("super",):
        path, module = path[1:], module[:-1]
    return module + path if path != use.path else None


def layer_of(name: Name, root: Path) -> str | None:
    spelled = "::".join(name) + "::"
    return next((layer for layer in HEIGHTS[root] if spelled.startswith(layer + "::")), None)


def objection(use: Use, layer: str, root: Path) -> str | None:
    heights, target = HEIGHTS[root], resolve(use)
    if root == MODULE and layer != "os":
        if "bindings" in use.path:
            return "only os may name the C bindings"
        if "uapi" in use.path and use.module[:2] != ("queue", "abi"):
            return "only queue::abi may name the structs of the ABI headers"
    if target is None:
        is_test_aid = "tests" in use.module and use.path[0] == "std"
        if layer in PURE and use.path[0] in OTHER_CRATES and not is_test_aid:
            return f"{layer} may use only core"
        return None
    used = layer_of(target, root)
    if used != layer and (used is None or heights[used] >= heights[layer]):
        return f"{layer} may use only the layers below it"
    return None


def check(file: Path, root: Path) -> Iterator[str]:
    source = file.read_text()
    if not OPENING.match(source):
        yield f"{file}:1: no comment after the SPDX line says what the file is for"
    if file.suffix != ".rs" or file.name in ("lib.rs", "rxe_rs_main.rs"):
        return
    module = tuple(part for part in file.relative_to(root).with_suffix("").parts if part != "mod")
    if not (layer := layer_of(module, root)):
        yield f"{file}:1: the file is in no layer"
        return
    for use in uses(source, module):
        if reason := objection(use, layer, root):
            yield f"{file}:{use.line}: {'::'.join(use.path)}: {reason}"


def main() -> int:
    findings = []
    for root in HEIGHTS:
        files = sorted(file for file in root.rglob("*") if file.suffix in (".rs", ".c", ".h"))
        if not files:
            findings.append(f"{root}: no source files")
        for file in files:
            findings += check(file, root)
    for finding in findings:
        print(finding)
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
