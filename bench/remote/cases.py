"""Walking the native frames of a stopped process, in the tracer's CPU time.

Costs are for one frame, except that of attaching, a first walk and detaching.
"""

from model import Case, Contender, ours

ONE_SIZE = (10,)


def case(name: str, measure: str, options: str, target: float | None, peer: str) -> Case:
    theirs = Contender(peer, "remote_nongnu", measure, options, unwinder="")
    return Case(f"remote/{name}", ours("remote", measure, options), [theirs], target, ONE_SIZE)


CASES = [
    case("native", "frame", "depth=32", 2, "libunwind-ptrace"),
    case("native/shallow", "frame", "depth=2", 2, "libunwind-ptrace"),
    case("native/deep", "frame", "depth=400", 2, "libunwind-ptrace"),
    case("native/blocks", "frame", "memory=blocks", 2, "libunwind-ptrace, given block reads"),
    case("first", "first", "depth=32", None, "libunwind-ptrace"),
]
