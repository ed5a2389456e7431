"""Decoding the rows of real libraries, and importing a compiler's tables."""

from dataclasses import replace

from model import Case, Contender, ours

LIBRARIES = {"libc": "libc.so.6", "libstdc++": "libstdc++.so.6", "libLLVM": "libLLVM-19.so"}


def against_libdw(name: str, measure: str, library: str) -> Case:
    options = f"library={LIBRARIES[library]}"
    return Case(
        f"decode/{name}/{library}",
        Contender("jitunwind", "rows", measure, options, unwinder=""),
        [Contender("libdw", "rows", measure, f"{options} with=libdw", unwinder="")],
        sizes=(1,),
        samples=3,
    )


def linear(name: str, us: Contender) -> Case:
    """The time for each function beside that in a table of 10,000."""
    small = replace(us, name="itself at 10,000", fixed_size=10_000)
    return Case(f"decode/{name}", us, [small], None, (1_000, 100_000, 1_000_000), samples=3)


CASES = [
    *(against_libdw("all-rows", "all", library) for library in LIBRARIES),
    *(against_libdw("one-row", "one", library) for library in LIBRARIES),
    linear("import", ours("import", "import")),
    linear("import-clauses", ours("import", "import", "clauses=1")),
]
