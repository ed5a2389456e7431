"""Describing, registering, moving and removing functions, and the memory that they take."""

from dataclasses import replace

from model import ALL_SIZES, Case, Contender, accelerated, libgcc, on_libgcc_12, ours

NOT_FOR_PEERS = ("batch=1", "batch=2", "with=bare")
ROUTE_TARGET = 1 / 1.3
FEW_TARGET = {10: 2.0, 100: 2.0, 1_000: 2.0}
LARGE_TABLE = 50_000
SAMPLES = 3  # one takes a second at the largest size
INPUTS = {
    "stubs": "input=stubs",
    "huge": "input=huge",
    "real": "input=real",
    "scattered": "input=scattered",
    "descending": "order=descending",
    "shuffled": "order=shuffled",
    "shapes": "shapes=50000",
}


def against_bare(
    name: str,
    us: Contender,
    target: float | dict[int, float] | None = None,
    sizes: tuple[int, ...] = ALL_SIZES,
) -> Case:
    """The peer does the same to the same functions on the same libgcc."""
    options = " ".join(word for word in us.options.split() if word not in NOT_FOR_PEERS)
    peer = libgcc("register", us.measure, options)
    if us.unwinder == "gcc-12":
        peer = on_libgcc_12(peer)
    return Case(f"register/{name}", us, [peer], target, sizes, samples=SAMPLES)


def flat(name: str, us: Contender) -> Case:
    small = replace(us, name="us at 1,000", fixed_size=1_000)
    return Case(f"register/flat/{name}", us, [small], None, ALL_SIZES[3:], samples=SAMPLES)


def memory(contender: Contender) -> Contender:
    return replace(contender, options=f"{contender.options} for=memory", fresh=True)


def large_table(name: str, measure: str, target: float | None, unit: str = "ns") -> Case:
    options = f"table={LARGE_TABLE}"
    us = memory(accelerated("register", measure, f"{options} with=bare"))
    peer = memory(libgcc("register", measure, options))
    return Case(f"register/large-table/{name}", us, [peer], target, (LARGE_TABLE,), unit)


CASES = [
    against_bare("life/accel", accelerated("register", "life"), FEW_TARGET),
    against_bare("life/preloaded", accelerated("register", "life", "with=bare")),
    against_bare("life/shared", ours("register", "life"), ROUTE_TARGET),
    against_bare("life/static", ours("register_static", "life"), ROUTE_TARGET),
    against_bare("add/accel", accelerated("register", "life.add")),
    against_bare("add/shared", ours("register", "life.add")),
    against_bare("first-lookup/accel", accelerated("register", "life.find")),
    against_bare("remove/accel", accelerated("register", "life.remove")),
    # The peer has one table for a whole batch, unless undeclared gaps make us give one for each
    # function.
    *(
        against_bare(f"batch/{name}", us, target, ALL_SIZES[1:])
        for name, us, target in [
            ("shared", ours("register", "life", "batch=1 table=100 input=touching"), None),
            ("padded", ours("register", "life", "batch=2 table=100"), None),
            ("gaps", ours("register", "life", "batch=1"), 1),
            ("accel", accelerated("register", "life", "batch=1 table=100"), None),
        ]
    ),
    large_table("add", "load", 1),
    large_table("add-and-lookup", "load.with_lookup", None),
    large_table("memory-unused", "load.unused", 1, "B"),
    large_table("memory-used", "load.used", None, "B"),
    *(
        against_bare(f"{measure}/{name}", us("register", measure, f"for={measure}"))
        for measure in ("move", "reuse")
        for name, us in [("accel", accelerated), ("shared", ours)]
    ),
    *(
        against_bare(
            f"input/{name}",
            accelerated("register", "life", options),
            1 if name == "huge" else None,
            (1_000, 100_000),
        )
        for name, options in INPUTS.items()
    ),
    flat("accel", accelerated("register", "life")),
    *(
        flat(
            f"libgcc12/{order}",
            on_libgcc_12(ours("register", "life.add", f"order={order} find=none removal=newest")),
        )
        for order in ("ascending", "descending", "shuffled")
    ),
    *(
        against_bare(f"libgcc12/{name}", on_libgcc_12(us), None, ALL_SIZES[:4])
        for name, us in [
            ("add", ours("register", "life.add")),
            ("life", ours("register", "life")),
            ("batch", ours("register", "life", "batch=1 table=100 input=touching")),
            ("accel", accelerated("register", "life")),
        ]
    ),
    *(
        Case(
            f"emit/{measure}",
            accelerated("register", measure),
            [replace(libgcc("register", "life.add"), name="libgcc 16 registering")],
            sizes=(1_000, 100_000),
            samples=SAMPLES,
        )
        for measure in ("describe", "encode")
    ),
    *(
        Case(
            f"memory/{name}",
            memory(us("register", "memory", options)),
            [memory(libgcc("register", "memory", options))],
            sizes=sizes,
            unit="B",
            samples=1,
        )
        for name, us, options, sizes in [
            ("accel", accelerated, "", ALL_SIZES[2:]),
            ("shared", ours, "", ALL_SIZES[2:]),
            *((f"input/{name}", accelerated, INPUTS[name], (100_000,)) for name in INPUTS),
        ]
    ),
    Case(
        "memory/ten-functions",
        memory(accelerated("register", "memory.total")),
        [memory(libgcc("register", "memory.total"))],
        sizes=(10,),
        unit="B",
        samples=1,
    ),
]
