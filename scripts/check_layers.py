"""Checks that each file includes only from its own folder and from the layers below it."""

import re
import sys
from pathlib import Path

# Lowest first. Folders in one row do not see each other.
LAYERS = [
    ["include"],
    ["base"],
    ["arch"],
    ["os"],
    ["dwarf"],
    ["elf"],
    ["emit"],
    ["jitinfo"],
    ["gdbjit", "perfjit"],
    ["unwind"],
    ["symbol"],
    ["throw"],
    ["inspect", "remote"],
    ["register"],
    ["accel"],
    ["infer", "adapters"],
    ["tools"],
]
RANK = {folder: rank for rank, row in enumerate(LAYERS) for folder in row}
# These are on top of everything. An example must build on the installed headers alone.
PROGRAMS = {"examples", "tests", "bench"}
# The ORC adapter compiles the ELF reader into itself.
SHARED = {("adapters", "elf/reader.h")}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](([^/">]+)/[^">]*)[">]')


def may_include(folder: str, other: str) -> bool:
    if other == "..":
        return False
    if other == folder or (other not in RANK and other not in PROGRAMS):
        return True
    if folder in PROGRAMS:
        return folder != "examples"
    if other in PROGRAMS or folder in ("infer", "adapters"):  # These use the public API alone.
        return False
    return RANK[other] < RANK[folder]


def main(paths: list[str]) -> int:
    status = 0
    for path in map(Path, paths):
        folder = path.parts[0]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (folder, match[1]) not in SHARED and not may_include(folder, match[2]):
                print(f"{path}:{number}: {folder}/ may not include {match[1]}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
