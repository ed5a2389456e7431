"""What the tools add to a registration, and what debuggers pay to follow a JIT."""

from dataclasses import replace

from model import Case, Contender, Limit


def worker(name: str, measure: str, options: str) -> Contender:
    return Contender(name, "tools_static", measure, options, unwinder="")


def switched_on(name: str, measure: str, tool: str, options: str = "") -> Case:
    ours = worker("jitunwind", measure, f"tool={tool} {options}")
    off = worker("all tools off", measure, options)
    sizes = (1_000, 10_000) if "shuffled" in options else (1_000, 100_000)
    return Case(f"tools/{name}", ours, [off], sizes=sizes, samples=3)


def debugged(debugger: str) -> list[Case]:
    ours = worker("jitunwind", "debugged", f"debugger={debugger}")
    each = worker("an image for each function", "debugged", f"debugger={debugger} images=each")
    small = replace(ours, name="us at 1,000", fixed_size=1_000)
    batch = worker("jitunwind", "debugged.total", f"debugger={debugger} batch=1")
    shuffled = replace(ours, options=f"{ours.options} order=shuffled")
    removed = replace(ours, options=f"{ours.options} remove=1")
    in_order = replace(ours, name="us, only adding in order")
    second = Limit("a second", 1_000)
    name = f"tools/{debugger}"
    return [
        Case(f"{name}/one-by-one", ours, [each], None, (5_000,), "us", samples=1),
        Case(f"{name}/flat", ours, [small], None, (20_000,), "us", samples=1),
        Case(f"{name}/shuffled", shuffled, [in_order], None, (5_000,), "us", samples=1),
        Case(f"{name}/add-and-remove", removed, [in_order], None, (5_000,), "us", samples=1),
        Case(f"{name}/batch", batch, [second], None, (100_000,), "ms", samples=1),
    ]


CASES = [
    switched_on("add/gdb", "add", "gdb"),
    switched_on("add/gdb-shuffled", "add", "gdb", "order=shuffled"),
    switched_on("add/gdb-batch", "add", "gdb", "batch=1"),
    switched_on("remove/gdb", "add.remove", "gdb"),
    switched_on("add/perfmap", "add", "perfmap"),
    switched_on("add/jitdump", "add", "jitdump"),
    *debugged("gdb"),
    *debugged("lldb"),
]
