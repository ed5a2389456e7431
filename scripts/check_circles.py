"""Checks that no source files of the libraries and tools call each other in a circle.

usage: check_circles.py BUILD_FOLDER

It builds their object files and reads the symbols, so a call in a header's inline function counts
for each file that uses it, and taking a function's address counts as calling it.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from check_layers import RANK

ROOT = Path(__file__).resolve().parent.parent

# For each file, the files that it calls, each with one of the functions that it calls there.
Calls = dict[Path, dict[Path, str]]


def build_objects(build: Path) -> dict[Path, Path]:
    """Returns the object file of each source file."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(ROOT) and source.relative_to(ROOT).parts[0] in RANK:
            words = shlex.split(entry["command"])
            objects[source.relative_to(ROOT)] = words[words.index("-o") + 1]
    subprocess.run(["ninja", "--quiet", *objects.values()], cwd=build, check=True)
    return {source: build / name for source, name in objects.items()}


def symbols(path: Path, kind: str) -> list[str]:
    """Only our own names: the accelerator also defines some of libgcc's, which the core calls."""
    lines = subprocess.check_output(["nm", "--portability", path], text=True).splitlines()
    rows = map(str.split, lines)
    return [name for name, letter, *_ in rows if letter == kind and name.startswith("ju_")]


def find_calls(objects: dict[Path, Path]) -> Calls:
    homes = {name: source for source, path in objects.items() for name in symbols(path, "T")}
    # Files refer to the constructor only to bring it into a static link.
    del homes["ju_start_up"]
    return {
        source: {homes[name]: name for name in symbols(path, "U") if name in homes}
        for source, path in objects.items()
    }


def reached_from(start: Path, calls: Calls) -> set[Path]:
    reached: set[Path] = set()
    waiting = [start]
    while waiting:
        new = calls[waiting.pop()].keys() - reached
        reached |= new
        waiting.extend(new)
    return reached


def find_circles(calls: Calls) -> list[tuple[Path, ...]]:
    """Returns each largest group of files that all reach one another."""
    reach = {source: reached_from(source, calls) for source in calls}
    groups = {tuple(sorted(b for b in reach[a] if a in reach[b])) for a in calls}
    return sorted(filter(None, groups))


def main(build: Path) -> int:
    calls = find_calls(build_objects(build))
    circles = find_circles(calls)
    for circle in circles:
        print("These files call each other in a circle:")
        for source in circle:
            callees = [f"{to} ({name})" for to, name in calls[source].items() if to in circle]
            print(f"    {source} calls {', '.join(callees)}")
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
