"""ju-stack on native code: names, lines, inlined calls and rules, wherever they are kept."""

import os
import re
import shutil
import socket
import unittest
from pathlib import Path
from unittest import mock

from support import JU_STACK, SOURCE, Case, frames_of, names_of, run, started

PROGRAM = SOURCE / "tests/tools/native.cpp"
OPEN = "shapes::box<int>::open(int)"
NAMES = ["guest::wait", "guest::inner::run", OPEN, "main"]


def line_of(function: str) -> int:
    lines = PROGRAM.read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if line.endswith(f"// in {function}"))


class Native(Case):
    def build(self, *flags: str) -> Path:
        program = self.folder / "native"
        self.must_run(os.environ["CXX"], "-O1", "-g", *flags, PROGRAM, "-o", program)
        return program

    def split(self, program: Path, debug: Path) -> None:
        debug.parent.mkdir(parents=True, exist_ok=True)
        self.must_run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
        self.must_run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)

    def assert_described(self, program: Path, *options: object) -> None:
        with started(program, "wait") as child:
            frames = frames_of("--no-guess", *options, child.pid)
        self.assert_run_of(NAMES, [frame["name"] or "??" for frame in frames])
        frame = next(frame for frame in frames if frame["name"] == OPEN)
        self.assertEqual(
            [(call["name"], call["file"], call["line"]) for call in [*frame["inlined"], frame]],
            [
                ("shapes::deepest(int)", str(PROGRAM), line_of("deepest")),
                ("shapes::shallow(int)", str(PROGRAM), line_of("shallow")),
                (OPEN, str(PROGRAM), line_of("open")),
            ],
        )

    def assert_nameless(self, program: Path) -> None:
        with started(program, "wait") as child:
            self.assertNotIn("main", names_of(child.pid))

    def test_reads_each_form_of_dwarf(self) -> None:
        for flags in ("-gdwarf-5", "-gdwarf-4 -gz", "-gsplit-dwarf", "-static", "-no-pie"):
            with self.subTest(flags):
                self.assert_described(self.build(*flags.split()))

    def test_prints_a_row_for_each_inlined_call_unless_told_not_to(self) -> None:
        with started(self.build(), "wait") as child:
            full = self.stacks_of(child.pid)
            plain = self.stacks_of("--no-source", "--no-demangle", child.pid)
        rows = [
            rf" +shapes::deepest\(int\) \[inlined\] at \S+native.cpp:{line_of('deepest')}",
            rf" +shapes::shallow\(int\) \[inlined\] at \S+native.cpp:{line_of('shallow')}",
            rf"#\d+ +0x\w+ {re.escape(OPEN)}\+0x\w+ \(native\) at \S+native.cpp:{line_of('open')}",
        ]
        self.assertRegex(full, "\n".join(rows))
        self.assertRegex(plain, r" _ZN6shapes3boxIiE4openEi\+0x\w+ \(native\)\n")
        self.assertNotIn("inlined", plain)

    def test_unwinds_by_debug_frame(self) -> None:
        without_eh_frame = ["-fno-asynchronous-unwind-tables", "-fno-exceptions"]
        for flags in ("-gz", "-gdwarf64", "-gdwarf-4"):
            with self.subTest(flags):
                program = self.build(*without_eh_frame, flags)
                self.assert_described(program)
        debug = self.folder / "native.debug"
        self.split(program, debug)
        self.assert_described(program)
        debug.unlink()
        with started(program, "wait") as child:
            self.assertIn("<incomplete", run(JU_STACK, "--no-guess", child.pid).stdout)

    def test_finds_a_debug_file_by_build_id(self) -> None:
        program = self.build("-Wl,--build-id=0xab12345678")
        self.split(program, self.folder / "debug/.build-id/ab/12345678.debug")
        self.assert_described(program, "--debug-dir", self.folder / "debug")
        self.assert_nameless(program)

    def test_follows_a_debug_link_only_to_the_right_file(self) -> None:
        debug = self.folder / ".debug/native.debug"
        for build_id in ("none", "sha1"):
            with self.subTest(build_id):
                flag = f"-Wl,--build-id={build_id}"
                other = shutil.copy(self.build("-O0", flag), self.folder / "other")
                program = self.build(flag)
                self.split(program, debug)
                self.assert_described(program)
                shutil.copy(other, debug)
                self.assert_nameless(program)

    def test_asks_no_debuginfod_server(self) -> None:
        program = self.build("-s", "-Wl,--build-id")
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = f"http://127.0.0.1:{server.getsockname()[1]}"
            with mock.patch.dict(os.environ, DEBUGINFOD_URLS=url, DEBUGINFOD_TIMEOUT="1"):
                self.assert_nameless(program)
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)


if __name__ == "__main__":
    unittest.main(verbosity=2)
