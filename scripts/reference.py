"""Writes docs/reference.md from the public headers. With --check, only says whether it is current.

A function takes the comment above its group of declarations. What that leaves unsaid about threads
and signals comes from the header's opening comment, and it is an error if neither says.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "reference.md"
INTRODUCTION = """# Reference

Every function, with the threads that may call it and whether a signal handler may. The headers have
the types and the whole contracts; `<jitunwind/jitunwind.h>` includes all but the adapters'.
`make format` writes this page from them.
"""
COMMENT = re.compile(r"/\*(.*?)\*/", re.S)
DECLARATION = re.compile(
    r"^(?:JU_API|static inline) (?:__attribute__\(\(\w+\)\) )?([^;{]*?\))\s*[;{]", re.M
)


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


def rows(header: Path, opening: str, body: str) -> list[str]:
    result = []
    for paragraph in body.split("\n\n"):
        comment = COMMENT.match(paragraph)
        text = prose(comment.group(1)) if comment else ""
        calls = [" ".join(found.split()) for found in DECLARATION.findall(paragraph)]
        threads, signals = safety("Threads", text, opening), safety("Signals", text, opening)
        if calls and not (threads and signals):
            sys.exit(f"{header}: nothing says which threads and signals may call {calls[0]}")
        if calls:
            cells = ["<br>".join(f"`{call}`" for call in calls), summary(text), threads, signals]
            result.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return result


def section(header: Path) -> str:
    _, opening, body = COMMENT.split(header.read_text(), maxsplit=1)
    opening = prose(opening)
    table = rows(header, opening, body)
    if not table:
        return ""
    link = f"[{header.name}](../include/jitunwind/{header.name})"
    head = ["| Function | Does | Threads | Signals |", "|---|---|---|---|"]
    return "\n".join(["", f"## {link}", "", summary(opening), "", *head, *table, ""])


def main() -> None:
    headers = sorted((ROOT / "include" / "jitunwind").glob("*.h"))
    page = INTRODUCTION + "".join(map(section, headers))
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page)
    elif page != PAGE.read_text():
        sys.exit("docs/reference.md is out of date: run make format")


if __name__ == "__main__":
    main()
