"""What perf and our source locations say about ORC code, on both routes.

usage: orc_tools_test.py DEBUGGEE [TEST...], in the folder that has the compiled guests.
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest

DEBUGGEE = sys.argv.pop(1)
ROUTES = ("adapted", "jitlink")


def output_of(*words: str, text: str = "", **environment: str) -> str:
    result = subprocess.run(
        words,
        env={**os.environ, **environment},
        input=text,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert result.returncode == 0, f"{words}: {result.stderr}"
    return result.stdout


class Locations(unittest.TestCase):
    def ours(self, route: str, guest: str) -> dict[tuple[str, int], list[str]]:
        """For each function and offset, the name and the place of each frame."""
        rows = output_of(DEBUGGEE, route, guest, "locations").splitlines()
        fields = [row.split("\t") for row in rows if "@plt" not in row]
        return {(name, int(offset)): frames for name, offset, *frames in fields}

    def test_every_byte_agrees_with_llvm_symbolizer(self) -> None:
        for guest in ("guest_dwarf5.o", "guest_dwarf4_sections.o"):
            with tempfile.TemporaryDirectory() as folder:
                program = f"{folder}/linked"
                output_of("ld", "-e", "entry", "-o", program, guest)
                symbols = re.findall(r"(?m)^(\w+) [tT] (\w+) (\w+)", output_of("nm", "-P", program))
                bytes_of_code = {
                    (name, offset): int(start, 16) + offset
                    for name, start, size in symbols
                    for offset in range(int(size, 16))
                }
                questions = "".join(f"{address:#x}\n" for address in bytes_of_code.values())
                answers = output_of("llvm-symbolizer-19", "-e", program, text=questions)
            frames = [answer.split("\n") for answer in answers.strip().split("\n\n")]
            self.assertIn(["stir", "stir_twice", "relay", "middle"], [each[::2] for each in frames])
            for route in ROUTES:
                with self.subTest(route=route, guest=guest):
                    self.assertEqual(self.ours(route, guest), dict(zip(bytes_of_code, frames)))

    def test_a_module_has_inlined_calls(self) -> None:
        for route in ROUTES:
            chains = [frames[::2] for frames in self.ours(route, "guest_optimised.c.ll").values()]
            self.assertIn(["stir", "stir_twice", "relay", "middle"], chains)

    def test_damaged_debug_info_does_not_fail_the_link(self) -> None:
        # The unit's version follows its length, and no relocation applies to it.
        guest = "guest_dwarf5.o"
        found = re.search(r"\.debug_info +\w+ +\w+ +(\w+)", output_of("readelf", "-SW", guest))
        assert found
        with open(guest, "rb") as whole, tempfile.NamedTemporaryFile(suffix=".o") as damaged:
            damaged.write(whole.read())
            damaged.seek(int(found[1], 16) + 4)
            damaged.write(b"\x63\x63")
            damaged.flush()
            for route in ROUTES:
                self.assertEqual(self.ours(route, damaged.name)["hot", 0], ["hot", ":0:0"])


def record(folder: str, *command: str) -> str:
    data = f"{folder}/perf.data"
    options = ["-qN", "-k1", "-e", "cpu-clock:u", "-F", "500", "--call-graph", "dwarf,4096"]
    # perf keeps a cache under HOME.
    settings = {"HOME": folder, "JITDUMPDIR": folder, "JITUNWIND": "jitdump"}
    output_of("perf", "record", *options, "-o", data, *command, **settings)
    output_of("perf", "inject", "--jit", "-i", data, "-o", f"{data}.jit", HOME=folder)
    return f"{data}.jit"


class Perf(unittest.TestCase):
    def profile(self, route: str, guest: str) -> tuple[set[tuple[str, ...]], str]:
        """The chains of the samples in the guest's hot function, and those samples' lines."""
        with tempfile.TemporaryDirectory() as folder:
            data = record(folder, DEBUGGEE, route, guest, "30000000")
            script = ["perf", "script", "--no-inline", "-i", data]
            stacks = output_of(*script, "-F", "tid,ip,sym", HOME=folder).split("\n\n")
            lines = output_of(*script, "-G", "-S", "hot", "-F", "ip,sym,srcline", HOME=folder)
        chains = {tuple(re.findall(r"(?m)^\t *\w+ (.*)$", stack)[:5]) for stack in stacks}
        return {chain for chain in chains if chain[:1] == ("hot",)}, lines

    def test_chains_reach_main(self) -> None:
        for route in ROUTES:
            for guest in ("guest_optimised.c.ll", "guest_dwarf5.o"):
                with self.subTest(route=route, guest=guest):
                    chains, lines = self.profile(route, guest)
                    self.assertEqual(chains, {("hot", "middle", "local", "entry", "main")})
                    self.assertRegex(lines, r"hot\s+guest_optimised.h:8\n")

    def test_control_without_us(self) -> None:
        self.assertEqual(self.profile("plain", "guest_dwarf5.o")[0], set())


if __name__ == "__main__":
    unittest.main(verbosity=2)
