"""Walking the native frames of a stopped process, in the tracer's CPU time.

Costs are for one frame, except that of attaching, a first walk and detaching.
The cases of the ju-stack command are in wall time, and their size is the number of waiting threads.
"""

from statistics import median

from model import Case, Contender, Limit, ours

ONE_SIZE = (10,)


def case(name: str, measure: str, options: str, peer: str) -> Case:
    theirs = Contender(peer, "remote_nongnu", measure, options, unwinder="")
    return Case(f"remote/{name}", ours("remote", measure, options), [theirs], None, ONE_SIZE)


def dump(detail: str) -> Case:
    options = f"detail={detail}"
    theirs = Contender("eu-stack", "remote_command", "dump", f"{options} with=eu-stack", "")
    mine = Contender("ju-stack", "remote_command", "dump", options, "")
    return Case(f"remote/dump/{detail}", mine, [theirs], 2, (100,), samples=5)


CASES = [
    case("native", "frame", "depth=32", "libunwind-ptrace"),
    case("native/shallow", "frame", "depth=2", "libunwind-ptrace"),
    case("native/deep", "frame", "depth=400", "libunwind-ptrace"),
    case("native/blocks", "frame", "memory=blocks", "libunwind-ptrace, given block reads"),
    case("first", "first", "depth=32", "libunwind-ptrace"),
    dump("names"),
    dump("source"),
    Case(
        "remote/sampling",
        Contender("ju-stack", "remote_command", "lost", unwinder=""),
        [Limit("2% of a busy thread's time", 2)],
        target=1,
        sizes=ONE_SIZE,
        unit="%",
        samples=3,
        summary=median,
    ),
]
