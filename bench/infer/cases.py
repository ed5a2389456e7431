"""Inferring rules from machine code, in nanoseconds for each byte of it."""

from model import Case, Contender, Limit

TARGET = Limit("the target", 10)
SIZES = (100, 1_000, 10_000, 100_000, 1_000_000)
LIBRARIES = {
    "libc": "libc.so.6",
    "libstdc++": "libstdc++.so.6",
    "libLLVM": "libLLVM-19.so",
    "libc-aarch64": "/usr/aarch64-linux-gnu/lib/libc.so.6",
    "libstdc++-aarch64": "/usr/aarch64-linux-gnu/lib/libstdc++.so.6",
}
DESCRIBE = Contender("jitunwind", "infer_asmjit", "describe", unwinder="")
GENERATE = Contender("asmjit's Compiler", "infer_asmjit", "generate", unwinder="")


def compiled(name: str, library: str) -> Case:
    us = Contender("jitunwind", "infer_compiled", "describe", f"library={library}", unwinder="")
    return Case(f"infer/{name}", us, [TARGET], 1, sizes=(1,), samples=3)


CASES = [
    *(compiled(name, library) for name, library in LIBRARIES.items()),
    Case("infer/generated", DESCRIBE, [TARGET], 1, SIZES, samples=3),
    Case("infer/beside-generating", DESCRIBE, [GENERATE], None, SIZES, samples=3),
]
