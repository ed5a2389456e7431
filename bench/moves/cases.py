"""A whole walk or throw while another thread does nothing but move other functions."""

from model import accelerated, beside_a_thread

WITHIN_TWENTY_PERCENT = 1 / 1.2

CASES = [
    beside_a_thread(
        f"moves/{name}", accelerated(worker, "moves", options), WITHIN_TWENTY_PERCENT, (1_000,)
    )
    for name, worker, options in [
        ("backtrace/jit", "walk", "frames=jit"),
        ("backtrace/native", "walk", "frames=native"),
        ("throw/dispatch", "throw", "depth=8"),
        ("throw/cxx", "throw", "by=cxx depth=8 finally=pad"),
    ]
]
