"""Which rows docs/performance.md and the README show, and in what words."""

from dataclasses import dataclass

from model import ALL_SIZES

Key = tuple[str, int]  # a case and a size


@dataclass(frozen=True)
class Entry:
    case: str
    size: int
    label: str
    cause: str = ""  # With this, a row that loses goes under "Where we lose".
    in_readme: bool = False
    peer: str = ""  # in place of the contender's name


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    our_name: str
    # The row at each place on the horizontal axis, for each suffix to the contenders' names.
    rows: dict[str, dict[int, Key]]


PRELOAD = [
    Entry("preload/throw/native/8", 0, "C++ `throw` through 8 frames", in_readme=True),
    Entry(
        "preload/throw/native/8-destructors",
        0,
        "C++ `throw` through 8 frames with destructors",
        in_readme=True,
    ),
    Entry(
        "preload/throw/imported/8-destructors",
        0,
        "The same through code given to `__register_frame`",
    ),
    Entry(
        "preload/throw/sites/8-destructors",
        0,
        "C++ `throw` through 8 frames with destructors, varied over 2,048 functions",
    ),
    Entry("throw/cxx/libgcc12/preloaded", 10_000, "C++ `throw` in a JIT with 10,000 functions"),
    Entry("orc/libgcc16/preload/throw", 10_000, "C++ `throw` through 10,000 ORC modules in turn"),
    Entry("preload/throw/rust/8", 0, "Rust `panic!` through 8 frames that drop a value"),
    Entry(
        "preload/backtrace/varied",
        0,
        "`backtrace` of varied stacks, for each frame",
        in_readme=True,
    ),
    Entry("programs/luajit", 200_000, "A whole LuaJIT run that catches 200,000 errors"),
    Entry("programs/nix", 20_000, "A whole Nix run that catches 20,000 failed assertions"),
    Entry(
        "programs/gdb",
        20_000,
        "A whole gdb run that evaluates 20,000 failing expressions",
        in_readme=True,
    ),
    Entry(
        "programs/luajit",
        1,
        "A whole LuaJIT run that catches one error",
        "Two more libraries are loaded at start-up",
    ),
    Entry(
        "register/large-table/add",
        50_000,
        "`__register_frame` of one table of 50,000 functions",
        "libgcc only scans it, and we also write down each function's range",
    ),
    Entry(
        "register/large-table/add-and-lookup",
        50_000,
        "`__register_frame` of 50,000 functions in one table, and a first lookup",
    ),
]

LIBRARY = [
    Entry(
        "throw/dispatch/8",
        1_000,
        "`ju_throw` through the same 8 frames each time, with a trace",
        in_readme=True,
    ),
    Entry("throw/pads/8", 1_000, "`ju_throw` through 8 landing pads"),
    Entry(
        "throw/native-destructors/8",
        1_000,
        "`ju_throw` through 8 C++ destructors, with the accelerator",
    ),
    Entry(
        "walk/backtrace/mixed/varied",
        1_000,
        "`ju_backtrace` of varied stacks, for each frame",
        in_readme=True,
        peer="nongnu libunwind",
    ),
    Entry(
        "walk/backtrace/mixed/repeated",
        1_000,
        "`ju_backtrace` of the same stack each time, for each frame",
        peer="nongnu libunwind",
    ),
    Entry(
        "moves/throw/dispatch", 1_000, "`ju_throw` while another thread keeps calling `ju_move`"
    ),
    Entry("lookup/random/shared", 1_000_000, "`ju_lookup` in a million functions: throughput"),
    Entry(
        "lookup/latency/shared",
        1_000_000,
        "`ju_lookup` in a million functions: latency",
        in_readme=True,
    ),
    Entry(
        "register/life/accel",
        1_000,
        "`ju_register`, a lookup and `ju_deregister`, with the accelerator",
        in_readme=True,
    ),
    Entry(
        "register/life/shared",
        1_000,
        "`ju_register`, a lookup and `ju_deregister`, without the accelerator",
        "We fill our table, and libgcc's as well",
        in_readme=True,
    ),
    Entry("register/move/accel", 1_000, "`ju_move` and a lookup, with the accelerator"),
    Entry(
        "register/batch/accel",
        1_000,
        "`ju_register_batch` of 100, lookups and removal, for each function",
        "We encode and index each function, where libgcc is handed one finished table",
    ),
    Entry(
        "register/input/huge",
        1_000,
        "`ju_register`, a lookup and `ju_deregister` of 256 KiB functions",
        "Our index is by address, so a large function fills many slots",
    ),
    Entry(
        "lookup/input/real/vs-search",
        100_000,
        "`ju_lookup` in 100,000 functions with libstdc++'s sizes",
        "The search is inlined, allows no writer and copies nothing out",
    ),
    Entry(
        "infer/beside-generating", 10_000, "`ju_describe_code`, for each byte, beside generating it"
    ),
    Entry("source/find/inlined", 100, "`ju_find_source_frames`, with inlined calls"),
    Entry("tools/gdb/one-by-one", 5_000, "gdb's time for each of 5,000 `ju_register` calls"),
    Entry("remote/dump/names", 100, "`ju-stack` on a process with 100 threads"),
]

PLOTS = {
    "throw": Plot(
        "A C++ throw and its catch",
        "frames",
        "preload",
        {
            words: {depth: (f"preload/throw/native/{depth}{suffix}", 0) for depth in (1, 8, 32)}
            for words, suffix in [("", ""), (", with destructors", "-destructors")]
        },
    ),
    "backtrace": Plot(
        "A backtrace of varied native stacks, for each frame",
        "functions that the stacks are drawn from",
        "backtrace under the preload",
        {"": {count: (f"walk/functions/{count}", 0) for count in (4, 16, 64, 256, 1024)}},
    ),
    "lookup": Plot(
        "Lookups of random pcs, overlapped",
        "functions registered",
        "ju_lookup",
        {"": {size: ("lookup/random/shared", size) for size in ALL_SIZES}},
    ),
}
