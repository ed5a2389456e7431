"""Walking the calling thread's stack. Costs are for one frame, except that of a first walk."""

from dataclasses import replace
from statistics import median

from model import Case, Contender, accelerated, libgcc_unwinding, ours

FEW = (1_000,)
FEW_AND_MANY = (1_000, 1_000_000)


def nongnu(measure: str, options: str) -> Contender:
    return Contender("unw_backtrace", "walk_nongnu", measure, options, unwinder="", fixed_size=0)


def backtrace(name: str, us: Contender, sizes: tuple[int, ...] = FEW) -> Case:
    target = 2 if name.endswith("/varied") else None
    return Case(f"walk/backtrace/{name}", us, [nongnu(us.measure, us.options)], target, sizes)


def drawn_from(count: int) -> Case:
    options = f"frames=native pool={count} how=backtrace"
    glibc = replace(libgcc_unwinding("walk", "varied", options), name="backtrace on libgcc 16")
    us = accelerated("walk", "varied", options)
    return Case(f"walk/functions/{count}", us, [glibc, nongnu("varied", options)], sizes=(0,))


CASES = [
    *(drawn_from(count) for count in (4, 16, 64, 256, 1024)),
    *(
        backtrace(f"{frames}/{measure}", accelerated("walk", measure, f"frames={frames}"), sizes)
        for frames, sizes in [("jit", FEW_AND_MANY), ("native", FEW), ("mixed", FEW)]
        for measure in ("repeated", "varied")
    ),
    backtrace("jit/static", ours("walk_static", "varied", "frames=jit")),
    backtrace("jit/shallow", ours("walk", "varied", "frames=jit depth=4")),
    backtrace("jit/deep", ours("walk", "varied", "frames=jit depth=256")),
    *(
        Case(
            f"walk/first/{frames}",
            replace(ours("walk", "first", f"frames={frames}"), fresh=True),
            [replace(nongnu("first", f"frames={frames}"), fresh=True)],
            sizes=FEW,
            samples=9,
            summary=median,
        )
        for frames in ("jit", "native")
    ),
    *(
        Case(
            f"walk/step/{frames}/{measure}",
            accelerated("walk", measure, f"frames={frames} how=step"),
            [libgcc_unwinding("walk", measure, f"frames={frames} how=libgcc-step")],
            sizes=sizes,
        )
        for frames, sizes in [("jit", FEW_AND_MANY), ("native", FEW)]
        for measure in ("repeated", "varied")
    ),
]
