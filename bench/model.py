"""What a cases.py declares. README.md has an example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

ALL_SIZES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)
WITHIN_TEN_PERCENT = 1 / 1.1


@dataclass(frozen=True)
class Contender:
    """One figure from one worker process. Equal command lines share a process."""

    name: str
    worker: str  # the program is bench_<worker>
    measure: str  # or "<measure>.<detail>"
    options: str = ""  # option=value words; size=N is added
    unwinder: str = "gcc-16"  # gcc-12 (the system's) to gcc-16, llvm-libunwind, or "" for any
    accelerator: bool = False  # preloads libjitunwind-accel
    fast_search: bool = False  # preloads harness/fast_search.c
    environment: tuple[tuple[str, str], ...] = ()
    interpreter: str = ""  # a program on the PATH that runs the worker
    fixed_size: int | None = None  # runs at this size whatever the row's is
    # Left out above this size, where it is too slow to be the fastest or to wait for. A row that
    # has no peer left is not measured.
    max_size: int = ALL_SIZES[-1]
    fresh: bool = False  # a new process for each sample


@dataclass(frozen=True)
class Limit:
    """A constant in place of a peer."""

    name: str
    value: float


@dataclass(frozen=True)
class Case:
    """One row for each size. The ratio is the fastest peer's figure over ours."""

    name: str
    ours: Contender
    peers: Sequence[Contender | Limit]
    # The least ratio that meets the target, for every size or by size; None if there is none.
    target: float | dict[int, float] | None = None
    sizes: Sequence[int] = ALL_SIZES
    unit: str = "ns"
    samples: int = 7
    summary: Callable[[list[float]], float] = min


def ours(worker: str, measure: str, options: str = "") -> Contender:
    """The shared library, which hands each function to libgcc 16."""
    return Contender("jitunwind", worker, measure, options)


def accelerated(worker: str, measure: str, options: str = "") -> Contender:
    return Contender("jitunwind", worker, measure, options, accelerator=True)


def libgcc(worker: str, measure: str, options: str = "") -> Contender:
    """libgcc 16 alone, given a table for each function."""
    return Contender("libgcc 16", worker, measure, f"{options} with=bare")


def libgcc_unwinding(worker: str, measure: str, options: str = "") -> Contender:
    """The same where it crosses native frames, which it finds as a distribution's build does."""
    return replace(libgcc(worker, measure, options), fast_search=True)


def beside_a_thread(name: str, us: Contender, target: float | None, sizes: Sequence[int]) -> Case:
    """Our cost while a second thread runs, against our cost without it."""
    alone = replace(us, name="us, one thread", measure=f"{us.measure}.alone")
    return Case(name, us, [alone], target, sizes, summary=median)


def on_libgcc_12(contender: Contender) -> Contender:
    name = contender.name.replace("16", "12")
    return replace(contender, name=name, unwinder="gcc-12", fast_search=False)
