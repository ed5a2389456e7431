"""A program under the preloaded accelerator, beside the same program on libgcc 16 alone."""

from dataclasses import replace
from statistics import median

from model import (
    WITHIN_TEN_PERCENT,
    Case,
    Contender,
    Limit,
    accelerated,
    beside_a_thread,
    libgcc_unwinding,
)

NONE_REGISTERED = (0,)


def unmodified(name: str, worker: str, measure: str, options: str, target: float | None) -> Case:
    us = accelerated(worker, measure, f"{options} with=bare")
    peer = libgcc_unwinding(worker, measure, options)
    return Case(f"preload/{name}", us, [peer], target, NONE_REGISTERED)


def in_new_processes(case: Case) -> Case:
    peers = [replace(peer, fresh=True) for peer in case.peers if isinstance(peer, Contender)]
    return replace(case, ours=replace(case.ours, fresh=True), peers=peers, summary=median)


def throws(depth: int, destructors: bool) -> list[Case]:
    stack = f"{depth}-destructors" if destructors else str(depth)
    options = f"depth={depth} destructors={destructors:d}"
    target = 6 if depth == 1 else 10
    cases = [
        unmodified(f"throw/{code}/{stack}", "preload", "throw", f"code={code} {options}", target)
        for code in (["native"] if depth == 1 else ["native", "dlopen", "imported"])
    ]
    if depth > 1:
        # The frame that throws is native, and is not counted by this worker.
        options = f"by=cxx frames=jit depth={depth - 1}" + " finally=pad" * destructors
        described = unmodified(f"throw/described/{stack}", "throw", "throw", options, target)
        cases.append(replace(described, ours=accelerated("throw", "throw", options)))
    return cases


def unw_backtrace(measure: str, frames: str) -> Contender:
    return accelerated("walk", measure, f"frames={frames} how=unw_backtrace with=bare")


TWO_THREADS = accelerated("preload", "threads", "code=native destructors=1")
SITES = "code=native paths=4096"

CASES = [
    *(
        case
        for depth in (1, 8, 32)
        for destructors in (False, True)
        for case in throws(depth, destructors)
    ),
    unmodified("throw/rust/8", "preload", "throw", "code=rust", 5),
    unmodified("throw/sites/8", "preload", "throw", SITES, 5),
    unmodified("throw/sites/8-destructors", "preload", "throw", f"{SITES} destructors=1", 5),
    beside_a_thread("preload/throw/two-threads", TWO_THREADS, WITHIN_TEN_PERCENT, NONE_REGISTERED),
    in_new_processes(unmodified("throw/first", "preload", "first", "code=native destructors=1", 1)),
    *(
        unmodified(f"{how}/{measure}", "walk", measure, f"frames=native how={how}", target)
        for how, target in [("backtrace", 15), ("_Unwind_Backtrace", 8)]
        for measure in ("repeated", "varied")
    ),
    *(
        Case(
            f"preload/unw_backtrace/{measure}",
            unw_backtrace(measure, "jit"),
            [replace(unw_backtrace(measure, "native"), name="us, native frames")],
            WITHIN_TEN_PERCENT,
            NONE_REGISTERED,
        )
        for measure in ("repeated", "varied")
    ),
    *(
        Case(
            f"preload/startup/{language}",
            replace(accelerated("startup", "startup", f"language={language}"), unwinder=""),
            [Limit("0.3 ms", 300_000)],
            target=1,
            sizes=NONE_REGISTERED,
            summary=median,
        )
        for language in ("c", "cxx")
    ),
]
