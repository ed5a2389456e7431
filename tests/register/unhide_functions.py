"""Copies an archive of 64-bit objects, and makes its hidden functions visible.

A libgcc_s with other link options can then be made from the compiler's static libgcc.
usage: unhide_functions.py INPUT OUTPUT
"""

import re
import struct
import sys
from pathlib import Path

SHT_SYMTAB, STT_NOTYPE, STT_FUNC = 2, 0, 2
SECTION_SIZE, SYMBOL_SIZE = 64, 24


def unhide(archive: bytearray, member: int) -> None:
    (headers,) = struct.unpack_from("<Q", archive, member + 0x28)
    (count,) = struct.unpack_from("<H", archive, member + 0x3C)
    for index in range(count):
        header = member + headers + index * SECTION_SIZE
        kind, offset, size = struct.unpack_from("<4xI16xQQ", archive, header)
        if kind == SHT_SYMTAB:
            for symbol in range(member + offset, member + offset + size, SYMBOL_SIZE):
                if archive[symbol + 4] & 0xF in (STT_NOTYPE, STT_FUNC):
                    archive[symbol + 5] = 0


def main(source: str, target: str) -> None:
    archive = bytearray(Path(source).read_bytes())
    for match in re.finditer(b"`\n(\x7fELF)", bytes(archive)):
        unhide(archive, match.start(1))
    Path(target).write_bytes(archive)


if __name__ == "__main__":
    main(*sys.argv[1:])
