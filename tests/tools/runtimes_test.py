"""ju-stack on real runtimes that know nothing of us, each busy in a generated function."""

import os
import pwd
import signal
import subprocess
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support import BUILD, JU_STACK, Case, frames_of, gdb, names_of, run, wait_until

POSTGRES = Path("/usr/lib/postgresql/15/bin")
CLANG_REPL = "/usr/lib/llvm-19/bin/clang-repl"

JAVASCRIPT = """
function hotLeaf(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
function hotCaller() { return hotLeaf(1e7) + 1; }
function hotOuter() { for (;;) hotCaller(); }
hotOuter();
"""

C_SHARP = """
using System.Runtime.CompilerServices;
class Guest {
    static volatile int sink;
    [MethodImpl(MethodImplOptions.NoInlining)] static void Leaf() { for (;;) sink++; }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Caller() { Leaf(); sink++; }
    static void Main() { Caller(); sink++; }
}
"""

JAVA = """
public class Guest {
    static void descend(int depth) throws Exception {
        if (depth > 0)
            descend(depth - 1);
        new java.io.File("deep").createNewFile();
        for (;;) {}
    }
    public static void main(String[] words) throws Exception { descend(20); }
}
"""

C_PLUS_PLUS = """volatile int sink;
namespace guest { void leaf(int) { for (;;) sink = sink + 1; } }
void caller() { guest::leaf(1); }
caller();
"""

QUERY = """set jit_above_cost = 0;
select sum(length(repeat('x', 1000000 + i % 2))) from generate_series(1, 1000000) i;
"""

Frames = list[dict[str, Any]]


class Runtime(Case):
    @contextmanager
    def running(self, *words: object, text: str = "", **settings: Any) -> Iterator[int]:
        source = self.folder / "input"
        source.write_text(text)
        command = [str(word) for word in words]
        with source.open() as file, subprocess.Popen(
            command, stdin=file, stdout=subprocess.DEVNULL, cwd=self.folder, **settings
        ) as child:
            try:
                yield child.pid
            finally:
                child.kill()
                Path(f"/tmp/perf-{child.pid}.map").unlink(missing_ok=True)

    def frames_in(self, function: str, pid: int, *options: str) -> Frames:
        """Waits until the process is in the function, and returns the frames from there out."""
        frames: Frames = []

        def is_there() -> bool:
            frames[:] = frames_of(*options, pid)
            while frames and function not in (frames[0]["name"] or ""):
                del frames[0]
            return bool(frames)

        wait_until(is_there)
        return frames

    def assert_in_order(self, parts: list[str], frames: Frames) -> None:
        names = [frame["name"] or "??" for frame in frames]
        rest = iter(names)
        self.assertTrue(all(any(part in name for name in rest) for part in parts), names)

    def assert_sampled(self, pattern: str, pid: int) -> None:
        self.assertRegex(run(JU_STACK, "--sample", 0.5, pid).stdout, pattern)


class Node(Runtime):
    def check(self, flag: str, source: str) -> Frames:
        (self.folder / "guest.js").write_text(JAVASCRIPT)
        flags = [flag, "--interpreted-frames-native-stack", "--no-turbo-inlining"]
        # node 20 often garbles a script's name in its jitdump, unless that is a literal string.
        script = 'vm.runInThisContext(fs.readFileSync("guest.js", "utf8"), "guest.js")'
        with self.running("node", *flags, "-e", script) as pid:
            frames = self.frames_in("*hotLeaf", pid)
            self.assert_sampled("node::Start.*hotOuter.*;.*hotCaller.*;.*hotLeaf", pid)
        self.assertEqual(frames[0]["named_by"], source)
        self.assert_in_order(["hotLeaf", "hotCaller", "hotOuter", "node::Start(int"], frames)
        return frames

    def test_perf_map(self) -> None:
        self.check("--perf-basic-prof", "perf map")

    def test_names_built_in_functions_wherever_they_are_mapped(self) -> None:
        script = "function f() { for (;;) [1, 2].sort(() => { for (;;); }); } f();"
        flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
        with self.running("node", *flags, "-e", script) as pid:
            frames = self.frames_in("* [eval]", pid)
        self.assert_in_order(["SortCompareUserFn", "ArrayPrototypeSort", "node::Start(int"], frames)

    def test_jitdump(self) -> None:
        frame = self.check("--perf-prof", "jitdump")[0]
        self.assertEqual((Path(frame["file"]).name, frame["line"]), ("guest.js", 2))


class Mono(Runtime):
    def test_perf_map(self) -> None:
        source = self.folder / "guest.cs"
        source.write_text(C_SHARP)
        self.must_run("mcs", source)
        with self.running("mono", "--jitmap", "guest.exe") as pid:
            frames = self.frames_in("Guest:Leaf", pid)
            self.assert_sampled("mono_main;.*Guest:Caller.*;.*Guest:Leaf", pid)
        self.assert_in_order(["Guest:Leaf", "Guest:Caller", "Guest:Main", "mono_main"], frames)


class OpenJdk(Runtime):
    def test_walks_through_the_interpreter_which_makes_no_calls(self) -> None:
        (self.folder / "Guest.java").write_text(JAVA)
        self.must_run("javac", "-J-XX:-UsePerfData", self.folder / "Guest.java")
        with self.running("java", "-Xint", "-XX:-UsePerfData", "Guest") as pid:
            wait_until((self.folder / "deep").exists)
            self.assert_sampled(r";JavaMain;.*JavaCalls::call_helper[^;]*(;\[unknown\]){23} ", pid)


class ClangRepl(Runtime):
    CALLS = ["guest::leaf(int)", "caller()", "Interpreter::ParseAndExecute", "__libc_start_main"]

    def test_gdb_list_live_and_in_a_core_file(self) -> None:
        with self.running(CLANG_REPL, text=C_PLUS_PLUS) as pid:
            frames = self.frames_in("guest::leaf", pid, "--no-guess")
            self.assert_sampled(r"caller\(\);guest::leaf\(int\) \d+\n", pid)
            gdb("-readnever", "-p", pid, "-ex", f"gcore {self.folder}/core")
        self.assertEqual(frames[0]["named_by"], "gdb list")
        self.assert_in_order(self.CALLS, frames)
        names = names_of("--no-guess", "--core", self.folder / "core")
        self.assertEqual(names, [frame["name"] or "??" for frame in frames])

    def test_a_real_name_replaces_that_of_the_preload(self) -> None:
        preload = {"LD_PRELOAD": str(BUILD / "libjitunwind-accel.so"), "JITUNWIND": "gdb"}
        with self.running(CLANG_REPL, text=C_PLUS_PLUS, env=preload) as pid:
            self.assert_in_order(self.CALLS, self.frames_in("guest::leaf", pid, "--no-guess"))


class PostgreSQL(Runtime):
    def test_gdb_list(self) -> None:
        """In single-user mode it opens no socket. It refuses to run as root."""
        user: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        data = ["-D", str(self.folder / "data")]
        setup = [str(POSTGRES / "initdb"), "--no-sync", "--locale=C", *data]
        subprocess.run(setup, cwd=self.folder, capture_output=True, check=True, **user)
        settings = ["-c", "jit_debugging_support=on", "-c", "shared_buffers=1MB"]
        settings += ["-c", "dynamic_shared_memory_type=mmap"]
        words = [POSTGRES / "postgres", "--single", *data, *settings, "postgres"]
        with self.running(*words, text=QUERY, **user) as pid:
            frames = self.frames_in("evalexpr_", pid, "--no-guess")
            self.assert_sampled("PostgresMain;.*;evalexpr_", pid)
            os.kill(pid, signal.SIGTERM)  # This lets it remove its shared memory.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        self.assertEqual(frames[0]["named_by"], "gdb list")
        self.assert_in_order(["evalexpr_", "ExecutorRun", "PostgresMain", "main"], frames)


if __name__ == "__main__":
    unittest.main(verbosity=2)
