"""Writes C++ programs of nested frames, cleanups, catches, rethrows and noexcept, as cases for
compare.py. Which throws happen is chosen at run time, so each program takes many paths.

usage: write_random_cases.py SEED PROGRAMS OUTPUT
"""

import random
import sys
from pathlib import Path

FUNCTIONS = 6
THROWN = ["{}", "{}L", "Base({})", "Derived({})", "Diamond({})", "&diamond"]
CAUGHT = ["int e", "long e", "Base &e", "Base e", "const Derived &e", "Other &e", "Other *e"]


class Writer:
    def __init__(self, seed: int, program: int) -> None:
        self.random = random.Random(f"{seed} {program}")
        self.program = program
        self.function = 0
        self.events = 0

    def event(self) -> int:
        self.events += 1
        return self.events

    def callee(self) -> str:
        if self.function == FUNCTIONS - 1:
            return "maybe_throw"
        index = self.random.randint(self.function + 1, min(self.function + 2, FUNCTIONS - 1))
        return f"f{self.program}_{index}"

    def block(self, depth: int, in_catch: bool) -> str:
        count = self.random.randint(1, 3)
        return " ".join(self.statement(depth, in_catch) for _ in range(count))

    def handlers(self, depth: int) -> str:
        types = self.random.sample(CAUGHT, self.random.randint(0, 2))
        heads = [f"catch ({each}) {{ note({self.event()}, value_of(e));" for each in types]
        if not heads or self.random.random() < 0.3:
            heads.append(f"catch (...) {{ note({self.event()}, 0);")
        return " ".join(f"{head} {self.block(depth, True)} }}" for head in heads)

    def statement(self, depth: int, in_catch: bool) -> str:
        weights = {"call": 8, "throw": 3, "arguments": 2, "noexcept": 0.3, "busy": 1}
        if depth:
            weights |= {"try": 7, "cleanup": 6, "alloca": 1}
        if in_catch:
            weights |= {"rethrow": 4, "pointer": 2}
        kind = self.random.choices(list(weights), list(weights.values()))[0]
        event = self.event()
        if kind == "try":
            return f"try {{ {self.block(depth - 1, in_catch)} }} {self.handlers(depth - 1)}"
        if kind == "cleanup":
            return f"{{ Cleanup c{event}{{{event}}}; {self.block(depth - 1, in_catch)} }}"
        if kind == "alloca":
            return f"keep(__builtin_alloca(16 + (a & 64))); {self.block(depth - 1, in_catch)}"
        return {
            "call": f"a += {self.callee()}(b + {event});",
            "throw": f"if (one_in(4)) throw {self.random.choice(THROWN).format(event)};",
            "arguments": f"b += with_stack_arguments(a, b, 1, 2, 3, 4, 5, 6, 7, {self.callee()});",
            "noexcept": f"[a]() noexcept {{ {self.callee()}(a); }}();",
            "busy": f"{{ CatchingCleanup c{event}{{{self.callee()}}}; maybe_throw(b); }}",
            "rethrow": "if (one_in(2)) throw;",
            "pointer": "if (one_in(2)) rethrow_by_pointer();",
        }[kind]

    def write(self) -> str:
        """The locals live across every call, so they show whether registers were restored."""
        text = ""
        for self.function in reversed(range(FUNCTIONS)):
            text += (f"[[gnu::noinline]] static unsigned f{self.program}_{self.function}"
                     "(unsigned a) {\n    unsigned b = next_random();\n"
                     "    double x = next_random() % 1000;\n"
                     f"    {self.block(2, False)}\n"
                     f"    note({self.event()}, a + b + static_cast<unsigned>(x * 3));\n"
                     "    return a ^ b;\n}\n")
        return text + f"CASE(program_{self.program}, ours) {{ run_often(f{self.program}_0); }}\n"


def main() -> None:
    seed, count = int(sys.argv[1]), int(sys.argv[2])
    programs = [Writer(seed, program).write() for program in range(count)]
    Path(sys.argv[3]).write_text("\n".join(['#include "tests/accel/random_cases.h"', *programs]))


if __name__ == "__main__":
    main()
