"""What the tests of ju-stack and the gdb plug-in share."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["JU_TEST_BUILD"])
HERE = BUILD / "tests/tools"
JU_STACK = BUILD / "tools/ju-stack"
TARGET = HERE / "tools_target"
MAIN_STACK = ["inner", "native_between", "middle", "call_middle", "outer", "main"]
TIMEOUT_SECONDS = 120

os.environ.pop("DEBUGINFOD_URLS", None)
os.environ["JITUNWIND"] = "no-gdb"  # or starting under gdb would switch publishing on


def run(*words: object) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        [str(word) for word in words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


def gdb(*words: object, program: str = "gdb") -> str:
    settings = ["-iex", "set debug-file-directory", "-iex", "set backtrace past-main on"]
    result = run(program, "-nx", "-batch", *settings, *words)
    return result.stdout + result.stderr


def stack_names(output: str) -> list[str]:
    """Without the suffix of a compiler's clone."""
    return re.findall(r"^#\d+ +0x\w+ ([^+.\n]+)", output, re.MULTILINE)


def frames_of(*words: object) -> list[dict[str, Any]]:
    """The first thread's frames, from ju-stack's JSON."""
    result = run(JU_STACK, "--json", *words)
    assert result.stdout, result.stderr
    return list(json.loads(result.stdout)["threads"][0]["frames"])


def names_of(*words: object) -> list[str]:
    return [frame["name"] or "??" for frame in frames_of(*words) if frame["kind"] != "transition"]


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)


def states(pid: int) -> set[str]:
    files = Path(f"/proc/{pid}/task").glob("*/stat")
    return {file.read_text().rpartition(") ")[2][0] for file in files}


@contextmanager
def started(
    *words: object, tools: str = "no-gdb", folder: Path | None = None
) -> Iterator["subprocess.Popen[str]"]:
    """Runs a program up to its line "ready", and removes the perf map that it leaves."""
    with subprocess.Popen(
        [str(word) for word in words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=folder,
        env={**os.environ, "JITUNWIND": tools, "JITDUMPDIR": "."},
    ) as child:
        perf_map = Path(f"/tmp/perf-{child.pid}.map")
        try:
            perf_map.unlink(missing_ok=True)  # ju-stack would warn of an earlier process's.
            assert child.stdout and child.stdout.readline() == "ready\n"
            if "wait" in words:
                wait_until(lambda: states(child.pid) == {"S"})
            yield child
        finally:
            child.kill()
            perf_map.unlink(missing_ok=True)


def crash(parent: Path, *words: object) -> Path | None:
    """Runs a program that crashes, and returns its core file if that lands in its folder."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    is_emulated = "qemu" in str(words[0])
    if not is_emulated and ("|" in pattern or "/" in pattern):
        return None
    folder = Path(tempfile.mkdtemp(dir=parent))
    # The filter keeps the kernel from dumping the emulator's memory as well.
    script = 'cd "$0" && ulimit -c unlimited && '
    script += "echo 0 > /proc/self/coredump_filter && " if is_emulated else ""
    run("sh", "-c", script + 'exec "$@"', folder, *words)
    return next(folder.glob("qemu_*" if is_emulated else "*"), None)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def assert_run_of(self, expected: list[str], names: list[str]) -> None:
        self.assertIn(f" {' '.join(expected)} ", f" {' '.join(names)} ")

    def must_run(self, *words: object) -> str:
        result = run(*words)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def stacks_of(self, *words: object) -> str:
        result = run(JU_STACK, *words)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        return result.stdout

    def assert_ends_well(self, child: "subprocess.Popen[str]") -> str:
        output = child.communicate(timeout=TIMEOUT_SECONDS)[0]
        self.assertEqual(child.returncode, 0)
        return output
