"""The rule checker on a lazily compiling JIT, beside the same work unchecked."""

from model import Case, Contender

CASES = [
    Case(
        "check/lazy",
        Contender("ju_check_rules", "check", "checked"),
        [Contender("unchecked", "check", "unchecked")],
        sizes=(10_000, 1_000_000),
    ),
]
