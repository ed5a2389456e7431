"""Writes docs/reference.md from the public headers. With --check, only says whether it is current.

A function takes the comment above its group of declarations. What that leaves unsaid about threads
and signals comes from the header's opening comment, and it is an error if neither says.
"""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "reference.md"
INTRODUCTION = """# Reference

Every function, with the threads that may call it and whether a signal handler may. Most JITs need
only the first table. The headers have the types and the whole contracts; `<jitunwind/jitunwind.h>`
includes all but those of the optional libraries. `make format` writes this page from them.
"""
# In the order in which a JIT comes to need them.
ESSENTIALS = """
    ju_builder_new ju_builder_free ju_emit_push ju_emit_pop ju_emit_adjust_stack
    ju_emit_set_frame_pointer ju_emit_save ju_emit_restore ju_register ju_error_message
    ju_deregister ju_register_eh_frame ju_lookup ju_backtrace ju_print_backtrace ju_enable_tools
""".split()
# The headers of each part of the page, without suffixes. Any other header ends the first part.
PARTS = {
    "For any JIT": (
        "status emit register import function walk symbol source tools check dump".split()
    ),
    "Optional libraries": "orc jitlink ffi infer".split(),
    "For managed runtimes": "throw runtime suspend".split(),
    "For debuggers and other tools": "snapshot remote decode lsda".split(),
}
TABLE_HEAD = ["| Function | Does | Threads | Signals |", "|---|---|---|---|"]
COMMENT = re.compile(r"/\*(.*?)\*/", re.S)
DECLARATION = re.compile(
    r"^(?:JU_API|static inline) (?:__attribute__\(\(\w+\)\) )?([^;{]*?\))\s*[;{]", re.M
)


@dataclass
class Row:
    """Functions that share a comment."""

    calls: list[str]
    does: str
    threads: str
    signals: str

    def __str__(self) -> str:
        calls = "<br>".join(f"`{call}`" for call in self.calls)
        cells = [calls, self.does, self.threads, self.signals]
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


@dataclass
class Header:
    path: Path
    purpose: str
    rows: list[Row]


def prose(comment: str) -> str:
    return " ".join(re.sub(r"\n\s*\*", " ", comment).split())


def safety(label: str, *texts: str) -> str:
    for text in texts:
        found = re.search(rf"{label}: (.*?)(?:\.(?: |$)|$)", text)
        if found:
            return re.sub(r", except where.*", "", found.group(1))
    return ""


def summary(text: str) -> str:
    return re.split(r"(?<=\.) |(?:Threads|Signals): ", text)[0].strip()


def rows(header: Path, opening: str, body: str) -> list[Row]:
    result = []
    for paragraph in body.split("\n\n"):
        comment = COMMENT.match(paragraph)
        text = prose(comment.group(1)) if comment else ""
        calls = [" ".join(found.split()) for found in DECLARATION.findall(paragraph)]
        threads, signals = safety("Threads", text, opening), safety("Signals", text, opening)
        if calls and not (threads and signals):
            sys.exit(f"{header}: nothing says which threads and signals may call {calls[0]}")
        if calls:
            result.append(Row(calls, summary(text), threads, signals))
    return result


def read_header(path: Path) -> Header:
    text = path.read_text()
    slashes = re.match(r"(//.*\n)+", text)  # A C++ header may open with these.
    if slashes:
        opening, body = slashes[0].replace("//", ""), text[slashes.end():]
    else:
        _, opening, body = COMMENT.split(text, maxsplit=1)
    opening = prose(opening)
    return Header(path, summary(opening), rows(path, opening, body))


def name_of(call: str) -> str:
    return call.partition("(")[0].split()[-1].lstrip("*")


def essentials(headers: list[Header]) -> list[str]:
    homes = {name_of(call): row for header in headers for row in header.rows for call in row.calls}
    table: list[Row] = []
    for row in (homes[name] for name in ESSENTIALS):
        short = replace(row, calls=[call for call in row.calls if name_of(call) in ESSENTIALS])
        if short not in table:
            table.append(short)
    return ["## What a typical JIT needs", "", *TABLE_HEAD, *map(str, table), ""]


def section(header: Header) -> list[str]:
    link = f"[{header.path.name}](../include/jitunwind/{header.path.name})"
    table = [*TABLE_HEAD, *map(str, header.rows), ""] if header.rows else []
    return [f"### {link}", "", header.purpose, "", *table]


def write_page(headers: list[Header]) -> str:
    lines = [INTRODUCTION, *essentials(headers)]
    listed = sum(PARTS.values(), ["jitunwind"])
    unlisted = sorted({header.path.stem for header in headers}.difference(listed))
    for title, stems in PARTS.items():
        lines += [f"## {title}", ""]
        for stem in stems + unlisted:
            lines += sum((section(header) for header in headers if header.path.stem == stem), [])
        unlisted = []
    return "\n".join(lines)


def main() -> None:
    paths = sorted((ROOT / "include" / "jitunwind").glob("*.h*"))
    page = write_page(list(map(read_header, paths)))
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page)
    elif page != PAGE.read_text():
        sys.exit("docs/reference.md is out of date: run make format")


if __name__ == "__main__":
    main()
