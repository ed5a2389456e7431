"""Runs the scenarios of profiled.c, which is in the current folder, under a real perf."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

DEBUGGER, SHARED_LIST, PERF_MAP, JITDUMP = 1, 2, 4, 8
ODD_NAME = 'two\\x0alines "café"'
NOBODY = 65534


@dataclass(frozen=True)
class Sample:
    address: int
    chain: tuple[str, ...]  # innermost first


class Session(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.errors: list[str] = []  # what the last command wrote to stderr

    def output_of(self, *words: str, tools: str = "") -> str:
        # perf keeps a cache under HOME.
        environment = {"HOME": str(self.folder), "JITDUMPDIR": str(self.folder), "JITUNWIND": tools}
        environment["PATH"] = os.environ["PATH"]
        result = subprocess.run(
            words, env=environment, capture_output=True, encoding="utf-8", timeout=120
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.errors = result.stderr.splitlines()
        return result.stdout

    def launch(self, *words: str, tools: str) -> tuple[int, str]:
        """The tools that were on at the end, and their status."""
        pid, enabled, status = self.output_of(*words, tools=tools).splitlines()
        if int(enabled) & PERF_MAP:
            self.addCleanup(Path(f"/tmp/perf-{pid}.map").unlink, missing_ok=True)
        return int(enabled), status


class Variable(Session):
    def test_words_choose_tools(self) -> None:
        for words, tools in {
            "": 0,
            "gdb": DEBUGGER,
            "gdb-shared": DEBUGGER | SHARED_LIST,
            ",jitdump,,perfmap,": JITDUMP | PERF_MAP,
            "gdb,jitdump,no-gdb": JITDUMP,
            "gdb, PerfMap": DEBUGGER | PERF_MAP,
            " JITDUMP\tNo-Gdb gdb\n": JITDUMP | DEBUGGER,
        }.items():
            self.assertEqual(self.launch("./profiled", "no_code", tools=words), (tools, "fine"))
            self.assertEqual(self.errors, [])

    def test_no_code_makes_no_file(self) -> None:
        self.launch("./profiled", "no_code", tools="jitdump")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_unknown_word_is_reported_and_the_rest_count(self) -> None:
        enabled, status = self.launch("./profiled", "no_code", tools="jit,gdb,gdbx")
        self.assertEqual(enabled, DEBUGGER)
        self.assertIn('JITUNWIND has "jit"', status)
        self.assertEqual(self.errors, [f"jitunwind: {status}"])

    def test_failure_of_a_named_tool_is_reported_once(self) -> None:
        missing = self.folder / "no\nfolder"
        self.output_of("env", f"JITDUMPDIR={missing}", "./profiled", "counted", tools="jitdump")
        self.assertEqual(len(self.errors), 1)
        self.assertRegex(self.errors[0], r"^jitunwind: jitdump failed: .*no\\x0afolder.*No such")

    def test_repeated_failure_to_write_is_reported_once(self) -> None:
        script = "trap '' XFSZ; ulimit -f 0; exec ./profiled counted"
        self.launch("sh", "-c", script, tools="perfmap")
        self.assertEqual(len(self.errors), 1)
        self.assertRegex(self.errors[0], "^jitunwind: perfmap failed: .*File too large")

    def test_verbose_gives_routes_and_counts(self) -> None:
        self.assertEqual(self.launch("./profiled", "counted", tools="verbose"), (0, "fine"))
        routes, counts = self.errors
        self.assertRegex(routes, r"^jitunwind: process \d+: routes in use: libgcc")
        self.assertIn("2 tables with 3 functions through the API, and 0 tables with 0 ", counts)

    def test_tracer_that_is_no_debugger_switches_nothing_on(self) -> None:
        command = ["strace", "-o", os.devnull, "./profiled", "no_code"]
        self.assertEqual(self.launch(*command, tools=""), (0, "fine"))

    def test_set_uid_program_ignores_it(self) -> None:
        if os.geteuid() != 0 or os.statvfs(".").f_flag & os.ST_NOSUID:
            self.skipTest("only root can make a program that runs as another user")
        program = Path(shutil.copy("profiled", "profiled_as_nobody")).resolve()
        self.addCleanup(program.unlink)
        self.assertEqual(self.launch(str(program), "no_code", tools="gdb"), (DEBUGGER, "fine"))
        os.chown(program, NOBODY, NOBODY)
        program.chmod(0o4755)
        self.assertEqual(self.launch(str(program), "no_code", tools="gdb"), (0, "fine"))


class Perf(Session):
    def record(self, scenario: str, tools: str) -> str:
        data = str(self.folder / "perf.data")
        record = ["perf", "record", "-qN", "-k1", "-e", "cpu-clock:u", "-F", "500", "-o", data]
        command = [*record, "--call-graph", "dwarf,4096", "./profiled", scenario]
        self.assertEqual(self.launch(*command, tools=tools)[1], "fine")
        if tools != "jitdump":
            return data
        self.output_of("perf", "inject", "--jit", "-i", data, "-o", f"{data}.jit")
        return f"{data}.jit"

    def script(self, data: str, *options: str) -> str:
        return self.output_of("perf", "script", "--no-inline", "-i", data, *options)

    def profile(self, scenario: str, tools: str = "jitdump") -> list[Sample]:
        """The samples that are not in a native module, in order."""
        data = self.record(scenario, tools)
        tops = self.script(data, "-G", "-F", "ip,sym,dso").splitlines()
        stacks = self.script(data, "-F", "tid,ip,sym").split("\n\n")
        samples = []
        for top, stack in zip(tops, stacks):
            match = re.fullmatch(r" *(\w+) (.*) \((.*)\)", top)
            if match and re.search(r"/jitted-|/perf-\d+\.map|//anon", match[3]):
                callers = re.findall(r"(?m)^\t *\w+ (.*)$", stack)[1:]
                samples.append(Sample(int(match[1], 16), (match[2].strip(), *callers)))
        self.assertGreater(len(samples), 0, tops)
        return samples

    def names(self, samples: list[Sample]) -> set[str]:
        return {sample.chain[0] for sample in samples}

    def assert_chain(self, samples: list[Sample], *expected: str) -> None:
        chains = {sample.chain for sample in samples if sample.chain[0] == expected[0]}
        self.assertTrue(chains)
        for chain in chains:
            self.assertEqual(chain[: len(expected)], expected)
            self.assertIn("main", chain)

    def test_control_without_us(self) -> None:
        samples = self.profile("three", tools="")
        self.assertEqual(self.names(samples), {"[unknown]"})
        self.assertFalse([sample for sample in samples if "main" in sample.chain])

    def test_padded_functions_unwind_to_main(self) -> None:
        self.assert_chain(self.profile("three"), "inner", "middle", "outer")

    def test_funclets_need_no_padding_between_them(self) -> None:
        self.assert_chain(self.profile("funclet"), "inner", "whole", "whole")

    def test_packed_functions_keep_their_names(self) -> None:
        self.assertEqual(self.names(self.profile("packed")) - {"middle", "outer"}, {"inner"})

    def test_function_does_not_take_the_name_of_the_one_above(self) -> None:
        names = [sample.chain[0] for sample in self.profile("packed_downwards")]
        self.assertEqual(set(names), {"upper", "lower"})
        self.assertEqual(names, sorted(names, reverse=True))

    def test_moved_and_reused_addresses(self) -> None:
        samples = self.profile("reuse")
        first = [sample.address for sample in samples if sample.chain[0] == "first"]
        second = [sample.address for sample in samples if sample.chain[0] == "second"]
        self.assertEqual([sample.address for sample in samples], first + second)
        self.assertGreater(first[-1], max(first[0], *second) + 64)
        self.assertLess(abs(second[0] - first[0]), 128)
        self.assert_chain(samples, "first")
        self.assert_chain(samples, "second")

    def test_lines(self) -> None:
        output = self.script(self.record("reuse", "jitdump"), "-G", "-F", "ip,sym,srcline")
        self.assertRegex(output, r"first\s+script.toy:11\n")
        self.assertRegex(output, r"second\s+script.toy:21\n")

    def test_odd_names_in_both_files(self) -> None:
        for tools in ("jitdump", "perfmap"):
            with self.subTest(tools):
                self.assertEqual(self.names(self.profile("odd_names", tools)), {ODD_NAME, "f"})


if __name__ == "__main__":
    unittest.main(verbosity=2)
