"""The source frames at a pc, and the memory of a location, in tables that a compiler made.

The tables have columns, and come from this library's optimised functions. A row's size is the least
number of locations that a function needs to take part. Memory is all that a function takes beyond
a bare one, except the characters of the file names and inlined names that functions share.
"""

from model import Case, Contender, Limit


def find(name: str, options: str, sizes: tuple[int, ...]) -> Case:
    ours = Contender("jitunwind", "source", "find", options, unwinder="")
    peer = Contender("libdw", "source", "find", f"{options} with=libdw", unwinder="")
    return Case(f"source/find/{name}", ours, [peer], 5, sizes)


def memory(name: str, options: str, sizes: tuple[int, ...]) -> Case:
    ours = Contender("jitunwind", "source", "bytes", options, unwinder="")
    return Case(f"source/memory/{name}", ours, [Limit("4 B", 4)], 1, sizes, unit="B", samples=1)


CASES = [
    find("lines", "inlining=no", (10,)),
    find("inlined", "inlining=yes", (10, 100)),
    memory("lines", "inlining=no", (10,)),
    memory("inlined", "inlining=yes", (10, 100)),
]
