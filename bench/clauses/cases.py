"""Clause search. The size is the number of clauses."""

from model import Case, Contender, ours

CASES = [
    Case(
        f"clauses/{name}",
        ours(worker, "search"),
        [Contender("linear scan", "clauses", "search", "with=scan")],
        sizes=(3, 10, 100, 1_000, 10_000),
    )
    for name, worker in [("shared", "clauses"), ("static", "clauses_static")]
]
