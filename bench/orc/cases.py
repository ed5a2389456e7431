"""An ORC program of one-function modules on LLVM 19, beside the same program without us."""

from collections.abc import Callable
from dataclasses import replace

from model import Case, Contender, on_libgcc_12

# One life of a JIT gives all of these.
FIGURES = {
    "link": "life",
    "first-throw": "life.first",
    "throw": "life.later",
    "teardown": "life.teardown",
    "memory": "life.bytes",
}
# Each route's options, and whether the accelerator is preloaded.
ROUTES = {
    "preload": ("", True),
    "adapter": ("with=adapter", False),
    "adapter-accel": ("with=adapter", True),
    "plugin": ("with=plugin", False),
    "plugin-accel": ("with=plugin", True),
}
UNWINDERS: dict[int, Callable[[Contender], Contender]] = {
    16: lambda contender: contender,
    12: on_libgcc_12,
}


def case(name: str, measure: str, route: str, version: int) -> Case:
    options, accelerator = ROUTES[route]
    plain = Contender("LLJIT on libgcc 16", "orc", measure, fresh=True)
    us = replace(plain, name="jitunwind", options=options, accelerator=accelerator)
    return Case(
        f"orc/libgcc{version}/{route}/{name}",
        UNWINDERS[version](us),
        [UNWINDERS[version](replace(plain, fast_search=True))],
        sizes=(10_000,),
        unit="B" if name == "memory" else "ns",
        samples=3,
    )


CASES = [
    case(name, measure, route, version)
    for version in UNWINDERS
    for route in ROUTES
    for name, measure in FIGURES.items()
]
