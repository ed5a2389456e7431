"""Drives real debuggers over the scenarios of debuggee.c, built in the current folder."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_SECONDS = 120
EMULATOR = os.environ.get("JU_TEST_EMULATOR", "")
GDB_PROGRAM = os.environ.get("JU_TEST_GDB", "gdb")
THREE = ["inner library.toy:12", "middle script.toy:22", "outer script.toy:32"]
NESTED = ["leaf leaf.toy:21", "helper helper.toy:12", "host script.toy:32"]
DIRECT = ["leaf leaf.toy:21", "host script.toy:34"]


def environment(tools: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "DEBUGINFOD_URLS"}
    return {**inherited, "JITUNWIND": tools}


def output_of(words: list[str], tools: str = "") -> str:
    return subprocess.run(
        words,
        env=environment(tools),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=TIMEOUT_SECONDS,
    ).stdout


class Debugger:
    """One dialect. Scripts use the commands that both have: b, run, c and bt."""

    start: list[str]
    command_flag: str
    program_flag: str
    frame: str  # a line of a backtrace: its number, function, and any file and line
    call_ju_debug: str

    def script(self, commands: list[str]) -> list[str]:
        return [*self.start, *(word for line in commands for word in (self.command_flag, line))]

    def run(self, scenario: str, commands: list[str], tools: str = "", program: str = "") -> str:
        program = f"./debuggee{program}"
        return output_of([*self.script(commands), self.program_flag, program, scenario], tools)

    def traces(self, output: str) -> list[list[str]]:
        """Each backtrace as "function" or, for generated code, "function file:line"."""
        traces: list[list[str]] = []
        for number, function, place in re.findall(self.frame, output, re.MULTILINE):
            if number == "0":
                traces.append([])
            traces[-1].append(f"{function} {place}" if ".toy:" in place else function)
        return traces


class GdbDialect(Debugger):
    command_flag = "-ex"
    program_flag = "--args"
    frame = r"^#(\d+) +(?:0x\w+ in )?(.+?) \(.*?\)(?: at (.+)| from .+)?$"
    call_ju_debug = "print (int)ju_debug()"

    def __init__(self, program: str = GDB_PROGRAM) -> None:
        # Without the system's own debug information, which is slow to load.
        settings = ["-iex", "set debug-file-directory", "-iex", "set breakpoint pending on"]
        self.start = [program, "-nx", "-batch", *settings]


class LldbDialect(Debugger):
    start = ["lldb-19", "-x", "-b", "-O", "settings set symbols.enable-external-lookup false"]
    command_flag = "-o"
    program_flag = "--"
    frame = r"^(?:  \*|   ) frame #(\d+): 0x\w+ ?(?:\S+`)?(.*?)(?:\(.*?| \+ \d+)?(?: at (.+))?$"
    call_ju_debug = "expression (int)ju_debug()"

    def traces(self, output: str) -> list[list[str]]:
        # Each stop prints its innermost frame too, without the mark of a backtrace.
        output = re.sub(r"(?m)^    frame #0.*$", "", output)
        # Unlike gdb, it shows columns, and names an inlined frame's host too.
        return super().traces(re.sub(r"(?m)(?<=`)\w+ \[inlined\] |(?<=\d):\d+$", "", output))


GDB = GdbDialect()
LLDB = LldbDialect()


class Checks(unittest.TestCase):
    debugger: Debugger = GDB

    def assert_traces(self, output: str, *expected: list[str]) -> None:
        """Each backtrace has these frames in a row, and goes on to main."""
        traces = self.debugger.traces(output)
        self.assertEqual(len(traces), len(expected), output)
        for trace, frames in zip(traces, expected):
            self.assertIn(frames[0], trace, output)
            first = trace.index(frames[0])
            self.assertEqual(trace[first:][: len(frames)], frames, output)
            self.assertIn("main", trace[first:], output)

    def assert_blind(self, output: str) -> None:
        """The control: it stopped, and knows neither the functions nor the way through them."""
        trace = self.debugger.traces(output)[0]
        self.assertEqual(trace[0], "checkpoint", output)
        self.assertEqual(set(trace[1:2]) - {"??", ""}, set(), output)
        if "ppc64" not in EMULATOR:  # whose ABI chains every frame to the last
            self.assertNotIn("main", trace, output)

    def at_checkpoint(self, scenario: str, tools: str = "", program: str = "") -> str:
        return self.debugger.run(scenario, ["b checkpoint", "run", "bt"], tools, program)


@contextmanager
def waiting_debuggee(tools: str) -> Iterator[str]:
    """The pid of a process that has never been traced, and waits below generated frames."""
    pipe = subprocess.PIPE
    words = ["./debuggee", "wait_inside"]
    with subprocess.Popen(words, env=environment(tools), stdin=pipe, stdout=pipe) as process:
        assert process.stdout and process.stdout.readline() == b"waiting\n"
        yield str(process.pid)
        process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == 0


class Gdb(Checks):
    def test_control_with_publishing_off(self) -> None:
        self.assert_blind(self.at_checkpoint("three", "no-gdb"))

    def test_pending_breakpoints_by_line_and_name(self) -> None:
        commands = ["b inner", "b script.toy:22", "b checkpoint", "run", "bt", "c", "bt", "c", "bt"]
        output = self.debugger.run("three", commands)
        self.assert_traces(output, THREE[1:], THREE[1:], THREE)
        stops = [trace[0].split()[0] for trace in self.debugger.traces(output)]
        self.assertEqual(stops, ["middle", "inner", "checkpoint"])

    def test_removed_function_disappears_and_its_address_is_reused(self) -> None:
        commands = ["b checkpoint", "run", "bt", "b middle", "c", "bt", "b middle", "c", "bt"]
        output = self.debugger.run("removal", commands)
        reused = [THREE[0], "successor script.toy:52", THREE[2]]
        self.assert_traces(output, THREE, ["spare script.toy:42"], reused)
        self.assertRegex(output, r"Breakpoint 2\b.*script.toy")
        self.assertRegex(output, r"Breakpoint 3\b.*pending")

    def test_breakpoint_in_removed_code_does_not_damage_its_successor(self) -> None:
        output = self.debugger.run("replacement", ["b library.toy:12", "run", "bt", "c"])
        self.assert_traces(output, THREE[:1])
        self.assertIn("finished", output)

    def test_breakpoint_survives_a_bracketed_write_and_does_not_undo_it(self) -> None:
        delete = "breakpoint delete 1" if self.debugger is LLDB else "delete 1"
        start = ["b late.toy:2", "b checkpoint", "run"]
        output = self.debugger.run("bracketed", [*start, "bt", "c", "bt", "c", delete, "c"])
        self.assert_traces(output, ["late late.toy:2"], ["late late.toy:2"])
        self.assertIn("intact", output)
        if self.debugger is not LLDB:  # lldb restores a byte only if its trap is still there.
            self.assertIn("damaged", self.debugger.run("unbracketed", [*start, delete, "c"]))

    def test_moved_function_is_found_at_its_new_address(self) -> None:
        self.assert_traces(self.at_checkpoint("move"), THREE)

    def test_fragments_have_their_own_names_and_lines(self) -> None:
        expected = ["whole.part1 script.toy:9", "whole script.toy:5"]
        self.assert_traces(self.at_checkpoint("fragments"), expected)

    def test_inlined_calls_are_frames(self) -> None:
        output = self.debugger.run("inlining", ["b checkpoint", "run", "bt", "c", "bt"])
        self.assert_traces(output, NESTED, DIRECT)
        if self.debugger is LLDB:
            self.assertRegex(output, r"leaf.toy:21:7\n.*helper.toy:12:5\n.*script.toy:32:3\n")

    def test_breakpoint_by_line_stops_in_each_inlined_copy(self) -> None:
        output = self.debugger.run("inlining", ["b leaf.toy:21", "run", "bt", "c", "bt"])
        self.assert_traces(output, NESTED, DIRECT)

    def test_breakpoint_by_name_stops_in_each_inlined_copy(self) -> None:
        output = self.debugger.run("inlining", ["b leaf", "run", "bt", "c", "bt"])
        entry = "leaf leaf.toy:20"
        self.assert_traces(output, [entry, *NESTED[1:]], [entry, *DIRECT[1:]])

    def test_code_between_the_pieces_of_an_inlined_call_is_outside_it(self) -> None:
        commands = ["b helper", "run", "bt", "b script.toy:33", "c", "bt"]
        traces = self.debugger.traces(self.debugger.run("inlining", commands))
        self.assertEqual(traces[0][:2], ["helper helper.toy:10", "host script.toy:32"])
        self.assertEqual(traces[1][0], "host script.toy:33")

    def test_inlined_calls_go_with_their_function(self) -> None:
        commands = ["b checkpoint", "run", "bt", "b lost"]
        output = self.debugger.run("inlining_removed", commands)
        self.assert_traces(output, NESTED)
        self.assertRegex(output, r"Breakpoint 2\b.*pending")

    def test_backtrace_ends_at_a_function_that_has_only_a_name(self) -> None:
        output = self.at_checkpoint("name_only")
        self.assertEqual(self.debugger.traces(output), [["checkpoint", "opaque"]], output)

    def test_odd_name_stays_one_name(self) -> None:
        expected = 'two\\x0alines "café" my script.toy:3'
        self.assert_traces(self.at_checkpoint("odd_name"), [expected])

    def test_oldest_and_newest_of_many_are_named(self) -> None:
        expected = ["oldest script.toy:3", "newest script.toy:3002"]
        self.assert_traces(self.at_checkpoint("many"), expected)

    def test_foreign_function_gets_a_name_on_request(self) -> None:
        output = self.at_checkpoint("foreign", "gdb", "_accel")
        name = self.debugger.traces(output)[0][1]
        self.assertRegex(name, "^jit_[0-9a-f]+$")
        self.assert_traces(output, ["checkpoint", name])

    def test_foreign_function_is_left_out_until_asked_for(self) -> None:
        commands = ["b checkpoint", "run", "bt", self.debugger.call_ju_debug, "bt"]
        output = self.debugger.run("foreign", commands, program="_accel")
        before, after = self.debugger.traces(output)[0], self.debugger.traces(output)[-1]
        self.assertEqual(before[0], "checkpoint", output)
        self.assertEqual(set(before[1:2]) - {"??", ""}, set(), output)
        self.assertRegex(after[1], "^jit_[0-9a-f]+$")

    def test_attaching_later(self) -> None:
        with waiting_debuggee("gdb") as pid:
            self.assert_traces(output_of([*self.debugger.script(["bt"]), "-p", pid]), THREE)

    def test_switching_on_from_the_prompt(self) -> None:
        commands = ["b checkpoint", "run", "bt", self.debugger.call_ju_debug, "bt"]
        output = self.debugger.run("three", commands, "no-gdb")
        self.assert_blind(output)
        self.assert_traces(re.split(r"\$\d+ = 0\n", output)[1], THREE)

    def test_prompt_does_not_wait_for_the_lock(self) -> None:
        commands = ["b checkpoint", "run", self.debugger.call_ju_debug, "c", "bt"]
        output = self.debugger.run("locked", commands, "no-gdb")
        self.assertRegex(output, r"\$\d+ = [1-9]")
        self.assert_traces(output, THREE[:1])

    def test_core_file(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            core = f"{folder}/core"
            GDB.run("three", ["b checkpoint", "run", f"gcore {core}"])
            words = [*self.debugger.script(["bt"]), "-c", core, "./debuggee"]
            output = output_of(words)
        self.assert_traces(output[output.rindex("#0"):] if self.debugger is GDB else output, THREE)


class Lldb(Gdb):
    debugger = LLDB


class Linking(Checks):
    def test_static_library(self) -> None:
        for self.debugger in (GDB, LLDB):
            self.assert_traces(self.at_checkpoint("three", program="_static"), THREE)

    def test_vendoring_file(self) -> None:
        for self.debugger in (GDB, LLDB):
            self.assert_traces(self.at_checkpoint("three", program="_vendored"), THREE)

    def test_stripped_program_with_the_static_library(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            stripped = f"{folder}/stripped"
            subprocess.run(["strip", "-o", stripped, "debuggee_static"], check=True)
            script = GDB.script(["b library.toy:12", "run three", "bt"])
            self.assertEqual(GDB.traces(output_of([*script, stripped]))[0][:3], THREE)

    def test_no_section_of_ours_spans_foreign_code_that_we_leave_out(self) -> None:
        commands = ["b checkpoint", "run", "up", "print/x $pc", "maint info sections -all-objects"]
        for tools, expected in [("", 0), ("gdb", 1)]:
            output = GDB.run("foreign", commands, tools, "_accel")
            pc = int(re.findall(r"\$1 = (\w+)", output)[0], 16)
            spans = re.findall(r"(0x\w+)->(0x\w+) at \w+: \.text", output)
            self.assertEqual(sum(int(a, 16) <= pc < int(b, 16) for a, b in spans), expected, output)

    def test_stripped_shared_library(self) -> None:
        library = re.findall(r"(libjitunwind\.so\S*) => (\S+)", output_of(["ldd", "./debuggee"]))[0]
        with tempfile.TemporaryDirectory() as folder:
            stripped = f"{folder}/{library[0]}"
            subprocess.run(["strip", "-o", stripped, library[1]], check=True)
            for self.debugger, setting, listing in [
                (GDB, "set environment", "info sharedlibrary"),
                (LLDB, "env", "image list"),
            ]:
                commands = [f"{setting} LD_PRELOAD={stripped}", "b checkpoint", "run", "bt"]
                output = self.debugger.run("three", [*commands, listing])
                self.assertNotIn(library[1], output)
                self.assert_traces(output, THREE)


class BesideLlvm(Checks):
    BOTH = ["from_llvm", "outer script.toy:32"]

    def visible(self, program: str, tools: str = "") -> list[bool]:
        """Whether the debugger knows LLVM's function, and ours."""
        commands = ["b checkpoint", "run", "b from_llvm", "b outer"]
        output = self.debugger.run("two_jits", commands, tools, program)
        lines = [re.findall(rf"(?m)^Breakpoint {number}\b.*", output)[0] for number in (2, 3)]
        return ["pending" not in line for line in lines]

    def test_gdb_sees_both(self) -> None:
        for program in ("_before_llvm", "_after_llvm", "_static_before_llvm", "_both_inside"):
            with self.subTest(program):
                self.assert_traces(self.at_checkpoint("two_jits", program=program), self.BOTH)

    def test_gdb_sees_both_in_a_core_file(self) -> None:
        for program in ("_static_before_llvm", "_both_inside"):
            with self.subTest(program), tempfile.TemporaryDirectory() as folder:
                core = f"{folder}/core"
                GDB.run("two_jits", ["b checkpoint", "run", f"gcore {core}"], program=program)
                output = output_of([*GDB.script(["bt"]), "-c", core, f"./debuggee{program}"])
                self.assert_traces(output[output.rindex("#0"):], self.BOTH)

    def test_gdb_sees_llvm_that_is_loaded_later(self) -> None:
        for program in ("", "_static"):
            with self.subTest(program):
                self.assert_traces(self.at_checkpoint("plugin_jit", program=program), self.BOTH)

    def test_static_library_in_a_shared_one_does_not_hide_llvm(self) -> None:
        output = self.at_checkpoint("two_jits", program="_plugin_before_llvm")
        self.assert_traces(output, self.BOTH)

    def test_llvm_in_the_program_beside_the_shared_library(self) -> None:
        # gdb 15 reads only global descriptors, and takes a library's for a copy of the program's.
        is_gdb_15 = output_of([*GDB.script(["print $_gdb_major"])]).endswith("= 15\n")
        self.assertEqual(self.visible("_llvm_inside"), [True, not is_gdb_15])
        for program in ("_llvm_inside", "_both_inside"):
            self.assert_traces(self.at_checkpoint("two_jits", "gdb-shared", program), self.BOTH)

    def test_llvm_is_not_bound_to_our_list(self) -> None:
        symbols = output_of(["nm", "./debuggee_llvm_inside"])
        self.assertRegex(symbols, r"(?m) [DB] __jit_debug_descriptor$")

    def test_lldb_sees_the_first_list_alone(self) -> None:
        self.debugger = LLDB
        self.assertEqual(self.visible("_after_llvm"), [True, False])
        self.assertEqual(self.visible("_after_llvm", "gdb-shared"), [True, True])
        self.assertEqual(self.visible("_before_llvm", "gdb-shared"), [False, True])

    def test_lldb_sees_both_when_we_are_in_the_program(self) -> None:
        self.debugger = LLDB
        self.assertEqual(self.visible("_both_inside"), [True, True])


class UnmodifiedJits(Checks):
    """Real JITs that know nothing of us, with the accelerator preloaded."""

    def session(self, words: list[str], commands: list[str], tools: str) -> str:
        preload = f"set exec-wrapper env LD_PRELOAD={os.environ['JU_TEST_PRELOAD']}"
        script = GDB.script([preload, *commands])
        return output_of([*script, "--args", *words], tools)

    def test_clang_repl_keeps_its_own_names(self) -> None:
        source = 'extern "C" { int getppid(); int theirs() { return getppid(); } int x=theirs(); }'
        words = ["/usr/lib/llvm-19/bin/clang-repl", source]
        output = self.session(words, ["b getppid", "run", "bt 3", "c"], "verbose")
        self.assertEqual(GDB.traces(output)[0][1], "theirs", output)
        self.assertNotRegex(output, r"jit_[0-9a-f]{6}")
        self.assertRegex(output, r"and [1-9]\d* tables with [1-9]\d* functions from __register")

    def test_luajit_has_no_cfa_and_does_not_kill_gdb(self) -> None:
        source = 'f = require "ffi" f.cdef "int getppid();" for i = 1, 300 do f.C.getppid() end'
        with tempfile.NamedTemporaryFile("w") as script:
            script.write(source)
            script.flush()
            # The loop has been compiled long before its 290th turn.
            commands = ["b getppid", "ignore 1 290", "run", "bt", "delete", "c"]
            for tools, name in [("", r"\?\?"), ("gdb", "jit_[0-9a-f]+")]:
                output = self.session(["luajit", script.name], commands, tools)
                self.assertRegex(GDB.traces(output)[0][1], f"^{name}$", output)
                self.assertIn("exited normally", output)


class Emulated(Checks):
    """Another CPU, through the emulator's stub. Nothing traces the process, so it must be asked."""

    def session(self, tools: str, commands: list[str], scenario: str = "removal") -> str:
        # qemu's stub does not tell gdb how to strip signatures from native return addresses.
        emulator = shlex.split(EMULATOR.replace("pauth-impdef=on", "pauth=off"))
        sysroot = emulator[emulator.index("-L") + 1]
        libraries = Path.cwd().parent.parent
        with tempfile.TemporaryDirectory() as folder:
            socket = Path(folder, "stub")
            words = [*emulator, "-g", str(socket), "./debuggee", scenario]
            with subprocess.Popen(words, env=environment(tools)) as process:
                try:
                    while not socket.exists() and process.poll() is None:
                        time.sleep(0.01)
                    setup = [f"set sysroot {sysroot}", f"set solib-search-path {libraries}"]
                    script = [*setup, f"target remote {socket}", *commands]
                    return output_of([*GdbDialect("gdb-multiarch").script(script), "./debuggee"])
                finally:
                    process.kill()

    def test_control_with_publishing_off(self) -> None:
        self.assert_blind(self.session("", ["b checkpoint", "c", "bt 20"]))

    def test_inlined_calls_are_frames(self) -> None:
        output = self.session("gdb", ["b checkpoint", "c", "bt", "c", "bt"], "inlining")
        self.assert_traces(output, NESTED, DIRECT)

    def test_breakpoints_frames_and_removal(self) -> None:
        output = self.session("gdb", ["tb script.toy:22", "b checkpoint", *["c", "bt"] * 4])
        reused = [THREE[0], "successor script.toy:52", THREE[2]]
        self.assert_traces(output, THREE[1:], THREE, ["spare script.toy:42"], reused)


if __name__ == "__main__":
    if "JU_TEST_GDB" in os.environ and not Path(GDB_PROGRAM).exists():
        print(f"skipped: no {GDB_PROGRAM}; `scripts/fetch-deps.sh debuggers` needs micromamba")
        sys.exit(77)
    unittest.main(verbosity=2)
