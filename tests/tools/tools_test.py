"""ju-stack, the gdb plug-in and the reader under them, on the scenarios of target.c."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import BUILD, HERE, JU_STACK, MAIN_STACK, SOURCE, TARGET
from support import Case, crash, gdb, run, stack_names, started, states, wait_until

PLUGIN = BUILD / "tools/jitunwind-gdb.so"
LOAD_PLUGIN = ["-iex", f"jit-reader-load {PLUGIN}"]
UNNAMED_TRAP = ["??", "??", "native_between", "??", "call_middle", "??", "main"]


def gdb_names(output: str) -> list[str]:
    """The functions of the last backtrace."""
    names = re.findall(r"^#(\d+) +(?:0x\w+ (?:\[PAC\] )?in )?(\S+)", output, re.MULTILINE)
    start = max(index for index, (number, _) in enumerate(names) if number == "0")
    return [name for _, name in names[start:]]


class Stack(Case):
    def test_agrees_with_gdb_on_every_pc_of_every_thread(self) -> None:
        with started(TARGET, "wait", tools="gdb") as child:
            ours = self.stacks_of(child.pid)
            each_pc = 'thread apply all -ascending frame apply all -q printf "pc %016lx\\n", $pc'
            theirs = gdb("-p", child.pid, "-ex", "set backtrace past-entry on", "-ex", each_pc)
            self.assert_ends_well(child)
        pcs = re.findall(r"^#\d+ +0x(\w+)", ours, re.MULTILINE)
        self.assertEqual(pcs, re.findall(r"^pc (\w+)", theirs, re.MULTILINE), ours + theirs)
        self.assert_run_of(["wait_for_input", *MAIN_STACK], stack_names(ours))

    def test_a_kernel_worker_leaves_the_report_complete(self) -> None:
        with started(TARGET, "uring") as child:
            if len(list(Path(f"/proc/{child.pid}/task").iterdir())) == 1:
                self.skipTest("this kernel refuses io_uring")
            output = self.stacks_of(child.pid)
            self.assert_ends_well(child)
        self.assertIn("<kernel worker", output)
        self.assertIn("main", stack_names(output))

    def test_shows_markers_signals_and_names_as_text(self) -> None:
        with started(TARGET, "wait") as child:
            output = self.stacks_of(child.pid)
        self.assertRegex(output, r"<class initialiser, tag 7>\n#\d+ +0x\w+ native_between")
        self.assertRegex(output, r"<signal handler called>\n#\d+ +0x\w+ odd\\x0a#9 \\x1b\[2J%s\+")
        self.assertRegex(output, r" (__libc_)?read\+0x\w+ \(libc")

    def test_finds_the_root_of_a_stripped_static_program(self) -> None:
        with started(HERE / "tools_target_static", "wait") as child:
            output = self.stacks_of(child.pid)
        self.assertEqual(re.findall(r" (\w+)\+\w+ \[jit\]", output), ["inner", "middle", "outer"])
        self.assertRegex(output, r"\?\? \(tools_target_static\+0x")

    def test_reads_two_copies_of_the_library(self) -> None:
        with started(TARGET, "wait", HERE / "libtools_plugin.so") as child:
            names = stack_names(self.stacks_of(child.pid))
        self.assert_run_of(["in_second_copy", "call_through_own_copy", "through_plugin"], names)
        self.assert_run_of(MAIN_STACK, names)

    def test_takes_no_names_from_a_file_that_has_been_replaced(self) -> None:
        program = Path(shutil.copy(TARGET, self.folder))
        with started(program, "wait") as child:
            program.unlink()
            shutil.copy(JU_STACK, f"{program} (deleted)")
            output = self.stacks_of(child.pid)
        self.assertRegex(output, r"outer\+\w+ \[jit\]\n#\d+ +0x\w+ \?\? ")

    def test_names_a_program_whose_file_has_been_deleted(self) -> None:
        program = Path(shutil.copy(TARGET, self.folder))
        with started(program, "wait") as child:
            program.unlink()
            self.assert_run_of(MAIN_STACK, stack_names(self.stacks_of(child.pid)))

    def test_limits_frames_and_says_so(self) -> None:
        with started(TARGET, "wait") as child:
            result = run(JU_STACK, "-n", 2, child.pid)
        self.assertEqual((result.returncode, len(stack_names(result.stdout))), (1, 4))
        self.assertIn("more frames", result.stdout)

    def test_leaves_a_stopped_process_stopped(self) -> None:
        with started(TARGET, "wait") as child:
            child.send_signal(signal.SIGSTOP)
            wait_until(lambda: states(child.pid) == {"T"})
            self.assert_run_of(MAIN_STACK, stack_names(self.stacks_of(child.pid)))
            wait_until(lambda: states(child.pid) == {"T"})
            child.send_signal(signal.SIGCONT)
            self.assert_ends_well(child)

    def test_no_signal_is_lost_even_when_it_is_killed(self) -> None:
        chance = random.Random(1)
        with started(TARGET, "signals") as child:
            for attempt in range(150):
                words = [str(JU_STACK), str(child.pid)]
                with subprocess.Popen(words, stdout=subprocess.DEVNULL) as tool:
                    if attempt % 3:
                        time.sleep(chance.uniform(0, 0.004))
                        tool.kill()
                    self.assertIn(tool.wait(), (0, 1, -signal.SIGKILL))
            sent, got = re.findall(r"\d+", self.assert_ends_well(child))
        self.assertEqual(sent, got)

    def test_refuses_bad_arguments_and_a_process_that_has_ended(self) -> None:
        with started(TARGET, "wait") as child:
            child.kill()
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            result = run(JU_STACK, child.pid)
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("has ended", result.stderr)
        for words in ("", "12x", "-n -1 0", "99999999999"):
            self.assertRegex(run(JU_STACK, *words.split()).stderr, "^usage")


class Gdb(Case):
    def core_of(self, program: Path) -> Path:
        core = self.folder / "core"
        output = gdb("-ex", "run", "-ex", f"gcore {core}", "--args", program, "trap")
        self.assertTrue(core.exists(), output)
        return core

    def test_reaches_main_in_a_core_file_only_with_the_plugin(self) -> None:
        core = self.core_of(TARGET)
        output = gdb(*LOAD_PLUGIN, "-ex", "bt", TARGET, core)
        self.assertEqual(gdb_names(output)[:7], ["trapping", *MAIN_STACK], output)
        without = gdb("-ex", "bt", TARGET, core)
        self.assertEqual(gdb_names(without)[0], "??")
        self.assertNotIn("outer", gdb_names(without))
        self.assertNotIn("call_middle", gdb_names(without))
        self.assertNotIn("JIT", without)

        late = ["-ex", LOAD_PLUGIN[1], "-ex", f"core-file {core}", "-ex", "bt"]
        self.assert_run_of(MAIN_STACK, gdb_names(gdb(*late, TARGET, core)))

    def test_the_note_leads_to_the_functions_in_a_stripped_core(self) -> None:
        output = run(HERE / "tools_image_reader", self.core_of(HERE / "tools_target_static")).stdout
        self.assertIn("function middle clauses=1 type=1234\n", output)

    def test_unwinds_functions_that_came_after_it_was_loaded(self) -> None:
        output = gdb(*LOAD_PLUGIN, *["-ex", "run"] * 2, "-ex", "bt", "--args", TARGET, "trap")
        self.assertEqual(gdb_names(output)[:7], UNNAMED_TRAP, output)

    def test_names_two_copies_on_attaching(self) -> None:
        with started(TARGET, "wait", HERE / "libtools_plugin.so") as child:
            names = gdb_names(gdb(*LOAD_PLUGIN, "-p", child.pid, "-ex", "bt"))
        self.assert_run_of(["in_second_copy", "call_through_own_copy"], names)
        self.assert_run_of(MAIN_STACK, names)

    def test_leaves_published_images_to_gdb(self) -> None:
        publish = ["-ex", "set environment JITUNWIND gdb"]
        output = gdb(*LOAD_PLUGIN, *publish, "-ex", "run", "-ex", "bt", "--args", TARGET, "trap")
        self.assertEqual(gdb_names(output)[:7], ["trapping", *MAIN_STACK], output)


class OtherCpus(Case):
    """Each target is built here from the vendoring file, which is quick."""

    EMULATORS: dict[str, list[str]] = {
        "aarch64": ["qemu-aarch64"],
        "i686": [],
        "powerpc64le": ["qemu-ppc64le"],
        "riscv64": ["qemu-riscv64"],
    }

    def build(self, cpu: str) -> None:
        flags = ["-mbranch-protection=standard"] if cpu == "aarch64" else []
        result = run(
            *[f"{cpu}-linux-gnu-gcc", "-static", "-Wl,--eh-frame-hdr", *flags, "-D_GNU_SOURCE"],
            *["-fasynchronous-unwind-tables", f"-I{SOURCE}", f"-I{SOURCE}/include"],
            *[BUILD / "vendored/jitunwind.c", SOURCE / "tests/tools/target.c"],
            *[*sorted(SOURCE.glob("tests/support/*.c")), "-o", self.folder / cpu],
        )
        self.assertEqual(result.returncode, 0, result.stderr)

    def check_image(self, cpu: str) -> None:
        image = self.folder / "image"
        inside = run(*self.EMULATORS[cpu], self.folder / cpu, "image", image).stdout
        outside = run(HERE / "tools_image_reader", image)
        self.assertEqual(re.findall(r"kind=([05])", inside), ["0", "5", "0", "0"], inside)
        self.assertTrue(inside.endswith("end 1\n"), inside)
        functions, _, frames = outside.stdout.partition("frame ")
        self.assertEqual(f"frame {frames}", inside, outside.stderr)
        self.assertIn("function middle clauses=1 type=1234\n", functions)

    def check_core(self, cpu: str) -> None:
        """qemu-user writes the guest's core file itself, and the kernel writes that of i686."""
        program = self.folder / cpu
        core = crash(self.folder, *self.EMULATORS[cpu], program, "trap")
        if not core:
            self.skipTest("this machine sends core files elsewhere")
        names = stack_names(self.stacks_of("--core", core))
        self.assert_run_of(["trapping", *MAIN_STACK], names)

    def check_plugin(self, cpu: str) -> None:
        """No names: the functions come after gdb has attached."""
        program, socket = self.folder / cpu, self.folder / "socket"
        if self.EMULATORS[cpu]:
            words = [*self.EMULATORS[cpu], "-g", str(socket), str(program), "trap"]
            with subprocess.Popen(words) as emulator:
                try:
                    wait_until(socket.exists)
                    start = ["-ex", f"target remote {socket}", "-ex", "continue", "-ex", "bt"]
                    output = gdb(*LOAD_PLUGIN, *start, program, program="gdb-multiarch")
                finally:
                    emulator.kill()
        else:
            output = gdb(*LOAD_PLUGIN, "-ex", "run", "-ex", "bt", "--args", program, "trap")
        self.assertEqual(gdb_names(output)[:7], UNNAMED_TRAP, output)

    def test_walks_images_of_each_and_a_live_32_bit_process(self) -> None:
        cpus = [
            cpu
            for cpu, emulator in self.EMULATORS.items()
            if all(map(shutil.which, [f"{cpu}-linux-gnu-gcc", *emulator]))
        ]
        if not cpus:
            self.skipTest("no cross compiler")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self.build, cpus))
        for cpu in self.EMULATORS:
            with self.subTest(cpu):
                if cpu not in cpus:
                    self.skipTest(f"no compiler or emulator for {cpu}")
                self.check_image(cpu)
                if cpu in ("aarch64", "i686") and PLUGIN.exists():
                    self.check_plugin(cpu)
                if cpu != "riscv64":  # qemu-user 7.2 writes no core file for it.
                    self.check_core(cpu)
        if "i686" in cpus:
            with started(self.folder / "i686", "wait") as child:
                output = self.stacks_of(child.pid)
            self.assert_run_of(MAIN_STACK, stack_names(output))
            self.assertIn("__kernel_vsyscall", output)


if __name__ == "__main__":
    unittest.main(verbosity=2)
