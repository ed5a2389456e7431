"""Describing, registering, moving and removing functions, and the memory that they take."""

from dataclasses import replace

from model import (
    ALL_SIZES,
    Case,
    Contender,
    Limit,
    accelerated,
    from_size,
    libgcc,
    on_libgcc_12,
    ours,
)

NOT_FOR_PEERS = ("batch=1", "batch=2", "with=bare")
PLAIN_TARGET = 1 / 1.5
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
    name: str, us: Contender, target: float | None, sizes: tuple[int, ...] = ALL_SIZES
) -> Case:
    """The peer does the same to the same functions, one by one, on the same libgcc."""
    options = " ".join(word for word in us.options.split() if word not in NOT_FOR_PEERS)
    peer = libgcc("register", us.measure, options)
    if us.unwinder == "gcc-12":
        peer = on_libgcc_12(peer)
    return Case(f"register/{name}", us, [peer], target, sizes, samples=SAMPLES)


def flat(name: str, us: Contender) -> Case:
    """Flat means at most twice our own cost at 1,000 functions."""
    small = replace(us, name="us at 1,000", fixed_size=1_000)
    return Case(f"register/flat/{name}", us, [small], 0.5, ALL_SIZES[3:], samples=SAMPLES)


def memory(contender: Contender) -> Contender:
    return replace(contender, options=f"{contender.options} for=memory", fresh=True)


CASES = [
    against_bare("life/accel", accelerated("register", "life"), 2),
    against_bare("life/preloaded", accelerated("register", "life", "with=bare"), 1),
    against_bare("life/shared", ours("register", "life"), PLAIN_TARGET),
    against_bare("life/static", ours("register_static", "life"), PLAIN_TARGET),
    against_bare("add/accel", accelerated("register", "life.add"), 1),
    against_bare("first-lookup/accel", accelerated("register", "life.find"), None),
    against_bare("remove/accel", accelerated("register", "life.remove"), 1),
    *(
        against_bare(f"batch/{name}", us, 2, ALL_SIZES[1:])
        for name, us in [
            ("shared", ours("register", "life", "batch=1 input=touching")),
            ("padded", ours("register", "life", "batch=2")),
            ("gaps", ours("register", "life", "batch=1")),
            ("accel", accelerated("register", "life", "batch=1")),
        ]
    ),
    *(
        against_bare(f"{measure}/{name}", us("register", measure, f"for={measure}"), target)
        for measure in ("move", "reuse")
        for name, us, target in [("accel", accelerated, 2), ("shared", ours, PLAIN_TARGET)]
    ),
    *(
        against_bare(f"input/{name}", accelerated("register", "life", options), 2, (1_000, 100_000))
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
            ("batch", ours("register", "life", "batch=1 input=touching")),
            ("accel", accelerated("register", "life")),
        ]
    ),
    *(
        Case(
            f"emit/{measure}",
            accelerated("register", measure),
            [replace(libgcc("register", "life.add"), name="libgcc 16 registering")],
            target,
            sizes=(1_000, 100_000),
            samples=SAMPLES,
        )
        for measure, target in [("describe", 2), ("encode", None)]
    ),
    *(
        Case(
            f"memory/{name}",
            memory(us("register", "memory", options)),
            [memory(libgcc("register", "memory", options))],
            target,
            sizes,
            unit="B",
            samples=1,
        )
        for name, us, options, target, sizes in [
            ("accel", accelerated, "", from_size(10_000, 2), ALL_SIZES[2:]),
            ("shared", ours, "", None, ALL_SIZES[2:]),
            *((f"input/{name}", accelerated, INPUTS[name], None, (100_000,)) for name in INPUTS),
        ]
    ),
    Case(
        "memory/ten-functions",
        memory(accelerated("register", "memory.total")),
        [Limit("256 KiB", 256 * 1024)],
        target=1,
        sizes=(10,),
        unit="B",
        samples=1,
    ),
]
