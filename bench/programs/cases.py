"""Debian's programs from start to exit, with and without the preload. The size counts errors.

An error is one call of _Unwind_RaiseException in gdb and LuaJIT, and two in Nix, which rethrows.
With one error, a row shows what the preload costs a run that hardly throws.
"""

from dataclasses import replace

from model import Case, accelerated, libgcc_unwinding

ERRORS = {"gdb": 20_000, "luajit": 200_000, "nix": 20_000}


def case(program: str, errors: int) -> Case:
    us, peer = (
        replace(side("programs.py", "run", f"program={program}"), interpreter="python3")
        for side in (accelerated, libgcc_unwinding)
    )
    return Case(f"programs/{program}", us, [peer], sizes=(1, errors), unit="ms", samples=5)


CASES = [case(program, errors) for program, errors in ERRORS.items()]
