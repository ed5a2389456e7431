"""Other threads and snapshots. Costs are for a whole stack; the size is its generated frames."""

from model import Case, Contender, ours

CASES = [
    Case(
        f"threads/{measure}",
        ours("threads", measure),
        [Contender(peer, "threads", measure, "with=backtrace", fast_search=True)],
        sizes=(10, 100, 1_000),
    )
    for measure, peer in [("suspend", "backtrace(3) in a handler"), ("snapshot", "backtrace(3)")]
]
