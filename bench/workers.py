"""Starts worker processes with the right libraries and asks them for samples."""

import os
import select
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from model import Contender

SAMPLE_TIMEOUT_SECONDS = 300
UNAVAILABLE_STATUS = 77


class Unavailable(Exception):
    """The contender cannot be had on this machine."""


class Failed(Exception):
    """The worker gave a wrong answer, crashed or hung."""


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]
    needs: tuple[Path, ...]
    fresh: bool

    def __str__(self) -> str:
        return shlex.join(["env", *map("=".join, self.environment), *self.words])


@cache
def system_libgcc_12() -> Path:
    """The system's libgcc, unless it is newer than 12."""
    path = Path(subprocess.getoutput("cc -print-file-name=libgcc_s.so.1")).resolve()
    return path if path.exists() and b"GCC_13" not in path.read_bytes() else Path("libgcc-12")


def command_for(contender: Contender, size: int, build: Path, deps: Path) -> Command:
    program = build / "bench" / f"bench_{contender.worker}"
    needs = [program]
    environment = dict(contender.environment)
    preload = [build / "libjitunwind-accel.so"] if contender.accelerator else []
    if contender.fast_search:
        preload.append(build / "bench" / "libbench_fast_search.so")
    if contender.unwinder == "gcc-12":
        needs.append(system_libgcc_12())
    elif contender.unwinder:
        folder = deps / contender.unwinder / "lib"
        is_llvm = contender.unwinder == "llvm-libunwind"
        library = folder / ("libunwind.so.1" if is_llvm else "libgcc_s.so.1")
        environment.update(LD_LIBRARY_PATH=str(folder), BENCH_UNWINDER=str(library))
        preload.append(library)  # A worker in C might otherwise load none at start-up.
    if contender.accelerator:
        environment["BENCH_UNWINDER"] = str(preload[0])
    if preload:
        environment["LD_PRELOAD"] = ":".join(map(str, preload))
    if contender.fixed_size is not None:
        size = contender.fixed_size
    options = [*contender.options.split(), f"size={size}"]
    words = (*contender.interpreter.split(), str(program), *options)
    return Command(words, tuple(environment.items()), (*needs, *preload), contender.fresh)


class Workers:
    def __init__(self) -> None:
        self.running: dict[Command, subprocess.Popen[str]] = {}

    def start(self, command: Command) -> subprocess.Popen[str]:
        for path in command.needs:
            if not path.exists():
                raise Unavailable(f"{path} is missing")
        self.running[command] = subprocess.Popen(
            command.words,
            env={**os.environ, **dict(command.environment)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self.running[command]

    def sample(self, command: Command, measure: str) -> dict[str, float]:
        process = self.running.get(command) or self.start(command)
        assert process.stdin and process.stdout
        try:
            os.write(process.stdin.fileno(), f"{measure}\n".encode())
        except BrokenPipeError:
            pass  # Its status says why.
        if not select.select([process.stdout], [], [], SAMPLE_TIMEOUT_SECONDS)[0]:
            process.kill()
        reply = process.stdout.readline()
        if not reply.endswith("\n"):
            status = self.stop(command)
            problem = Unavailable if status == UNAVAILABLE_STATUS else Failed
            raise problem(f"status {status} from: {command} {measure}")
        if command.fresh:
            self.stop(command)
        return {name: float(value) for name, value in (word.split("=") for word in reply.split())}

    def stop(self, command: Command) -> int:
        process = self.running.pop(command)
        process.communicate()
        return process.returncode

    def keep_only(self, commands: set[Command]) -> None:
        for command in self.running.keys() - commands:
            self.stop(command)
