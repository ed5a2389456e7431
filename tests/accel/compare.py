"""Runs each case of a program with and without the accelerator, and compares what it prints.

Without arguments the program lists its cases, one to a line, each with who must unwind it under the
accelerator: `ours` (no call may reach the real unwinder), `real` (some call must) or `either`.
"""

import argparse
import difflib
import os
import subprocess
import sys
from collections.abc import Sequence

SKIPPED = 77
REAL_CALL = "real unwinder: "


def run(command: Sequence[str], preload: Sequence[str]) -> subprocess.CompletedProcess[str]:
    # qemu-user must give the libraries to its guest rather than load them itself.
    libraries = ":".join(preload)
    setting = ({"QEMU_SET_ENV": f"LD_PRELOAD={libraries}"} if "qemu" in command[0]
               else {"LD_PRELOAD": libraries})
    return subprocess.run(command, env=os.environ | setting, capture_output=True, text=True,
                          errors="replace", timeout=120, check=False)


def fault_of(plain: subprocess.CompletedProcess[str], fast: subprocess.CompletedProcess[str],
             unwinder: str) -> str | None:
    if plain.returncode or not plain.stdout:
        return f"status {plain.returncode} without the accelerator\n{plain.stderr[-2000:]}"
    if fast.returncode or fast.stdout != plain.stdout:
        lines = difflib.unified_diff(plain.stdout.splitlines(), fast.stdout.splitlines(),
                                     "without", "with", lineterm="")
        return "\n".join([f"status {fast.returncode}", *list(lines)[:40], fast.stderr[-2000:]])
    if unwinder == "ours" and REAL_CALL not in plain.stderr:
        return "calls of the real unwinder are not being reported"
    if unwinder == "ours" and REAL_CALL in fast.stderr:
        return f"the accelerator passed calls on\n{fast.stderr[:400]}"
    if unwinder == "real" and REAL_CALL not in fast.stderr:
        return "the accelerator passed nothing on"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", required=True)
    parser.add_argument("--reporter", required=True, help="the library of call_reporter.c")
    parser.add_argument("--before", action="append", default=[], help="a library to load first")
    parser.add_argument("--after", action="append", default=[], help="a library to load last")
    parser.add_argument("--unwinder", help="who unwinds, whatever the program says")
    parser.add_argument("--only", default="", help="text that the names of the cases must hold")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()

    rest = [options.reporter, *options.after]
    listing = subprocess.run(options.command, stdout=subprocess.PIPE, text=True, check=True)
    cases = [line.split() for line in listing.stdout.splitlines() if options.only in line]
    failures = 0
    for name, unwinder in cases:
        command = [*options.command, name]
        plain = run(command, [*options.before, *rest])
        if plain.returncode == SKIPPED:
            print(f"skip {name}: {plain.stdout.splitlines()[-1]}")
            continue
        fast = run(command, [*options.before, options.accelerator, *rest])
        fault = fault_of(plain, fast, options.unwinder or unwinder)
        print(f"FAIL {name}: {fault}" if fault else f"ok   {name}: {len(plain.stdout)} bytes")
        failures += fault is not None
    return 1 if failures or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
