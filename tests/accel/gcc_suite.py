"""GCC's own run tests of exceptions, under the accelerator.

Each is compiled once and linked twice: as usual, and as a JIT's code is, with no index of its FDEs
and a constructor that registers them. The control runs the second without that registration.

usage: gcc_suite.py TESTSUITE ACCELERATOR REPORTER REGISTRATION_OBJECT CXX
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from compare import REAL_CALL, run

SUITE, ACCELERATOR, REPORTER, REGISTRATION, CXX = sys.argv[1:]
OTHER_TARGETS = re.compile(r"dg-do run { target [^\n]*(ilp32|mips|mingw|solaris|ia64)|arm32")


@dataclass
class Result:
    name: str
    faults: list[str]
    passes_calls_on: bool
    needs_registration: bool


def flags_of(source: Path, text: str) -> list[str]:
    """The options that the test asks for on every target. A few rely on C++ before 2011."""
    options = re.findall(r'dg-(?:additional-)?options "?([^"{}]*)"? }', text)
    standard = "gnu++98" if "target { ! c++11 }" in text else "gnu++14"
    language = ["-x", "c"] if source.suffix == ".c" else [f"-std={standard}"]
    return [*language, "-w", *" ".join(options).split()]


def try_test(source: Path) -> Result:
    text = source.read_text(errors="replace")
    flags = flags_of(source, text)
    others = [source.parent / name for name in re.findall(r'additional-sources "(.*)"', text)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([CXX, "-c", *flags, source, *others], cwd=folder, check=True)
        link = [CXX, *map(str, sorted(Path(folder).glob("*.o"))), "-Wl,--no-as-needed",
                *(flag for flag in flags if flag.startswith("-Wl,"))]
        native, registered = f"{folder}/native", f"{folder}/registered"
        subprocess.run([*link, "-o", native], check=True)
        subprocess.run([*link, REGISTRATION, "-o", registered, "-Wl,--no-eh-frame-hdr",
                        "-Wl,--defsym=eh_frame_start=ADDR(.eh_frame)"], check=True)
        runs = {Path(program).name: run([program], [ACCELERATOR, REPORTER])
                for program in (native, registered)}
        control = run(["env", "JU_TEST_REGISTER_NOTHING=1", registered], [ACCELERATOR])
    return Result(source.name,
                  [f"{way}: status {each.returncode}" for way, each in runs.items()
                   if each.returncode],
                  REAL_CALL in runs["registered"].stderr, control.returncode != 0)


def is_run_here(source: Path) -> bool:
    text = source.read_text(errors="replace")
    return "dg-do run" in text and not OTHER_TARGETS.search(text)


def main() -> int:
    sources = [path for path in sorted(Path(SUITE).rglob("*.[cC]")) if is_run_here(path)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(try_test, sources))
    failed = [result for result in results if result.faults]
    passed_on = [result.name for result in results if result.passes_calls_on]
    controls = sum(result.needs_registration for result in results)
    for result in failed:
        print("FAIL", result.name, *result.faults)
    print(f"{len(results) - len(failed)} of {len(results)} pass natively and as registered code")
    print(f"{controls} fail when nothing is registered")
    print(f"{len(passed_on)} reach the real unwinder as registered code:", *passed_on)
    return 0 if not failed and controls > 100 and not passed_on else 1


if __name__ == "__main__":
    sys.exit(main())
