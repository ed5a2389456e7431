"""Throwing and catching: with our dispatcher, and from C++ through the system unwinder."""

from dataclasses import replace
from statistics import median

from model import (
    ALL_SIZES,
    Case,
    Contender,
    accelerated,
    beside_a_thread,
    libgcc_unwinding,
    on_libgcc_12,
    ours,
)

FEW = (1_000,)
FEW_AND_MANY = (1_000, 1_000_000)
STACKS = {
    f"{depth}{suffix}": f"depth={depth}{option}"
    for suffix, option in [("", ""), ("-finally", " finally=called")]
    for depth in (1, 8, 32)
}


def mono(measure: str, stack: str) -> Contender:
    return Contender("Mono", "throw_mono.exe", measure, stack, "", interpreter="mono", fixed_size=0)


def peers(measure: str, stack: str) -> list[Contender]:
    """Mono calls each finally, as we can. libgcc only has pads, and is compared with ours."""
    if "finally=called" in stack:
        return [mono(measure, stack)]
    return [libgcc_unwinding("throw", measure, stack), mono(measure, stack)]


def dispatcher(measure: str, stack: str) -> Contender:
    return accelerated("throw", measure, f"{stack} trace=1")


def cxx_cases(libgcc_version: int) -> list[Case]:
    def pick(contender: Contender) -> Contender:
        return on_libgcc_12(contender) if libgcc_version == 12 else contender

    def case(name: str, us: Contender, peer: Contender, sizes: tuple[int, ...]) -> Case:
        name = f"throw/cxx/libgcc{libgcc_version}/{name}"
        return Case(name, pick(us), [pick(peer)], sizes=sizes)

    def nothing_registered(options: str = "") -> Contender:
        native = libgcc_unwinding("throw", "throw", f"by=cxx frames=native {options}")
        return replace(native, name="native, nothing registered", fixed_size=0)

    def through(frames: str, options: str = "") -> Contender:
        return accelerated("throw", "throw", f"by=cxx frames={frames} {options}")

    bare = libgcc_unwinding("throw", "throw", "by=cxx frames=jit")
    bearable = ALL_SIZES[1:4] if libgcc_version == 12 else FEW_AND_MANY
    shared = replace(through("jit"), accelerator=False, fast_search=True)
    pad = "finally=pad"
    return [
        case("jit", through("plain"), nothing_registered(), FEW_AND_MANY),
        case("native", through("native"), nothing_registered(), FEW_AND_MANY),
        case("finally", through("plain", pad), nothing_registered(pad), FEW),
        case("accel", through("jit"), bare, bearable),
        case("preloaded", through("jit", "with=bare"), bare, bearable),
        case("shared", shared, bare, bearable),
    ]


def first_throw(contender: Contender) -> Contender:
    return replace(on_libgcc_12(contender), fresh=True)


CASES = [
    *(
        Case(
            f"throw/dispatch/{name}",
            dispatcher("throw", stack),
            peers("throw", stack),
            sizes=ALL_SIZES if name == "8" else FEW_AND_MANY,
        )
        for name, stack in STACKS.items()
    ),
    *(
        Case(
            f"throw/dispatch/untraced/{name}",
            accelerated("throw", "throw", stack),
            [libgcc_unwinding("throw", "throw", stack)],
            sizes=FEW,
        )
        for name, stack in STACKS.items()
        if "finally" not in name
    ),
    *(
        Case(f"throw/dispatch/{name}", us, peers("throw", stack), sizes=FEW)
        for name, us, stack in [
            ("8-shared", ours("throw", "throw", "depth=8 trace=1"), STACKS["8"]),
            ("8-static", ours("throw_static", "throw", "depth=8 trace=1"), STACKS["8"]),
        ]
    ),
    *(
        Case(
            f"throw/dispatch/two-threads/{name}",
            dispatcher("threads", STACKS[name]),
            peers("threads", STACKS[name]),
            sizes=FEW,
            summary=median,
        )
        for name in ("1", "8", "8-finally", "32")
    ),
    beside_a_thread(
        "throw/dispatch/two-threads/vs-one", dispatcher("threads", "depth=8"), None, FEW
    ),
    *(
        Case(
            f"throw/{name}/{depth}{suffix}",
            replace(us("throw", "throw", f"depth={depth} {options}"), fast_search=True),
            [libgcc_unwinding("throw", "throw", f"depth={depth} {options}")],
            target=None if suffix and "native" in name else 10,
            sizes=FEW,
        )
        for name, options in [
            ("pads", "finally=pad"),
            ("native-destructors", "frames=native finally=pad"),
        ]
        for depth in (8, 32)
        for suffix, us in [("", accelerated), ("-shared", ours)]
    ),
    *cxx_cases(16),
    *cxx_cases(12),
    *(
        Case(
            f"throw/cxx/libgcc12/first/{name}",
            first_throw(us("throw", "first", "by=cxx")),
            [first_throw(libgcc_unwinding("throw", "first", "by=cxx"))],
            sizes=ALL_SIZES[1:4],
            samples=3,
        )
        for name, us in [("accel", accelerated), ("shared", ours)]
    ),
]
