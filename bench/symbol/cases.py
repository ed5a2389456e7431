"""Naming native pcs, picked at random from the functions of one library.

A linked library can never be unloaded. One from dlopen can, so each of our calls asks the kernel
whether it is still there; libbacktrace does not look. "first" includes reading the symbols.
"""

from model import Case, Contender


def case(name: str, measure: str, library: str, target: float | None, call: str = "one") -> Case:
    def contender(title: str, option: str) -> Contender:
        options = f"library={library} with={option}"
        return Contender(title, "symbol", measure, options, unwinder="", fresh=measure == "first")

    peer = contender("libbacktrace", "libbacktrace")
    return Case(f"symbol/{name}", contender("jitunwind", call), [peer], target, (10_000,))


CASES = [
    case("libc", "name", "libc.so.6", 2),
    case("libstdc++", "name", "libstdc++.so.6", 2),
    case("dlopen", "name", "libresolv.so.2", 2, "many"),
    case("dlopen/one", "name", "libresolv.so.2", None),
    case("first", "first", "libstdc++.so.6", 2),
    case("first/dlopen", "first", "libresolv.so.2", 2),
]
