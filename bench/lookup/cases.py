"""From a pc or an id to its function."""

from dataclasses import replace
from statistics import median

from model import (
    ALL_SIZES,
    Case,
    Contender,
    accelerated,
    beside_a_thread,
    libgcc,
    on_libgcc_12,
    ours,
)

RANDOM_TARGET = {1_000_000: 10.0}
FLOOR = Contender("empty call", "lookup", "empty", "find=search", fixed_size=10)
INTERFACES = {
    "shared": ours("lookup", ""),
    "static": ours("lookup_static", ""),
    "accel": accelerated("lookup", "", "find=fde"),
    "preloaded": accelerated("lookup", "", "find=fde with=bare"),
}
INPUTS = {
    "stubs": "input=stubs",
    "huge": "input=huge",
    "real": "input=real",
    "scattered": "input=scattered",
    "shuffled": "order=shuffled",
    "reused": "reused=1",
    "shapes": "shapes=50000",
}


def through(interface: str, measure: str) -> Contender:
    return replace(INTERFACES[interface], measure=measure)


def system(measure: str, options: str = "") -> Contender:
    return libgcc("lookup", measure, f"find=fde {options}")


def peers(measure: str, options: str = "") -> list[Contender]:
    return [system(measure, options), Contender("Mono", "lookup_mono", measure, options)]


def search(options: str = "") -> list[Contender]:
    return [Contender("binary search", "lookup", "random", f"find=search {options}")]


CASES = [
    Case("lookup/random/shared", through("shared", "random"), peers("random"), RANDOM_TARGET),
    Case("lookup/random/static", through("static", "random"), peers("random"), RANDOM_TARGET),
    Case("lookup/random/accel", through("accel", "random"), [system("random")]),
    Case("lookup/random/preloaded", through("preloaded", "random"), [system("random")]),
    Case("lookup/random/vs-search", through("shared", "random"), search()),
    Case(
        "lookup/random/vs-libgcc12",
        on_libgcc_12(through("accel", "random")),
        [on_libgcc_12(system("random"))],
        sizes=ALL_SIZES[:4],
    ),
    *(
        Case(f"lookup/{measure}/{name}", through(name, measure), peers(measure), target)
        for measure, name, target in [
            ("latency", "shared", {1_000_000: 3.0}),
            ("latency", "accel", None),
            ("hot", "shared", None),
            ("hot", "static", None),
            ("hot", "accel", None),
            ("miss", "shared", None),
        ]
    ),
    Case("lookup/hot/vs-floor", through("shared", "hot"), [FLOOR]),
    Case("lookup/miss/accel", through("accel", "miss"), [system("miss")]),
    Case(
        "lookup/native/accel",
        replace(through("accel", "native"), fast_search=True),
        [replace(system("native"), fast_search=True)],
    ),
    *(
        Case(f"lookup/{measure}/shared", through("shared", measure), [FLOOR])
        for measure in ("id", "name", "iterate")
    ),
    Case(
        "lookup/beside-writer/p99",
        accelerated("lookup", "p99"),
        [system("p99")],
        sizes=ALL_SIZES[2:],
        summary=median,
    ),
    beside_a_thread("lookup/beside-reader", through("shared", "readers"), None, ALL_SIZES[2:]),
    *(
        Case(
            f"lookup/input/{name}",
            ours("lookup", "random", options),
            peers("random", options),
            7 if name in ("real", "stubs") else None,
            sizes=(1_000, 100_000),
        )
        for name, options in INPUTS.items()
    ),
    *(
        Case(
            f"lookup/input/{name}/vs-search",
            ours("lookup", "random", INPUTS[name]),
            search(INPUTS[name]),
            sizes=(10_000, 100_000) if name == "huge" else ALL_SIZES[3:],
        )
        for name in ("stubs", "huge", "real", "scattered")
    ),
]
