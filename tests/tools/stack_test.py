"""ju-stack on code that is not in our table, on core files, as a sampler and as a command."""

import json
import lzma
import os
import pty
import re
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

from support import HERE, JU_STACK, MAIN_STACK, SOURCE, TARGET, TIMEOUT_SECONDS
from support import Case, crash, frames_of, gdb, names_of, run, stack_names, started, wait_until

OTHER_JIT = HERE / "tools_other_jit"
THROUGH_OTHER_JIT = ["innermost", "inner", "between", "outer", "main"]


def inner_range(child: "subprocess.Popen[str]") -> tuple[int, int]:
    assert child.stdout
    start, size = child.stdout.readline().split()[2:]
    return int(start, 16), int(size, 16)


def write_map(pid: int, text: bytes) -> Path:
    path = Path(f"/tmp/perf-{pid}.map")
    path.write_bytes(text)
    return path


class OtherJits(Case):
    def test_gives_no_line_from_a_record_whose_file_names_are_garbled(self) -> None:
        with started(OTHER_JIT, "wait", tools="no-gdb,jitdump", folder=self.folder) as child:
            whole = (self.folder / f"jit-{child.pid}.dump").read_bytes()
            garbled = self.folder / "garbled"
            garbled.write_bytes(whole.replace(b"guest.src\0", b"Z\7\0\0\xda\x7f\0\xa1e\0"))
            frames = {frame["name"]: frame for frame in frames_of("--jitdump", garbled, child.pid)}
        self.assertEqual(frames["inner"]["named_by"], "jitdump")
        self.assertFalse(frames["inner"].get("file") or frames["inner"].get("line"))

    def test_takes_names_lines_and_rules_from_a_jitdump(self) -> None:
        with started(OTHER_JIT, "wait", tools="no-gdb,jitdump", folder=self.folder) as child:
            output = self.stacks_of("--no-guess", child.pid)
        self.assert_run_of(THROUGH_OTHER_JIT, stack_names(output))
        self.assertRegex(output, r" inner\+0x\w+ \[jit\] at guest.src:20\n")
        with started(OTHER_JIT, "wait") as child:
            self.assertRegex(run(JU_STACK, "--no-guess", child.pid).stdout, r"\?\?\n +<incomplete")

    def test_guesses_by_frame_pointers_and_says_so_unless_told_not_to(self) -> None:
        with started(OTHER_JIT, "framed") as child:
            output = self.stacks_of(child.pid)
            frames = frames_of(child.pid)
            report = json.loads(self.stacks_of("--json", "--idle", "-s", 0.05, child.pid))
            strict = run(JU_STACK, "--no-guess", child.pid)
        self.assertEqual(re.findall(r" (\w+)\+.* \[guessed\]", output), ["between", "main"])
        guessed = [frame["name"] for frame in frames if frame["guessed"]]
        self.assertEqual(guessed, ["between", "main"])
        stack = report["stacks"][0]
        self.assert_run_of(["main", "[unknown]", "between", "[unknown]"], stack["frames"])
        self.assertEqual(stack["guessed"], stack["samples"])
        self.assertEqual((strict.returncode, stack_names(strict.stdout)[-1]), (1, "??"))

    def test_reads_the_habits_of_perf_maps(self) -> None:
        with started(OTHER_JIT, "wait") as child:
            start, size = inner_range(child)
            for text, name in {
                f"{start:x} {size:x} plain\n": "plain",
                f"0x{start:016X} 0x{size:x}  a name (with spaces)\r\n": "a name (with spaces)",
                f"{start:x} 1 a\n{start:x} {size:x} old\n{start - 9:x} 999 later\n": "later",
                f"{start - 9:x} 999 old\n{start:x} {size:x} later\n": "later",
                f"junk\n\n-1 -1 x\n{start:x} {size:x} unfinished": "unfinished",
                f"1 1 {'x' * 200000}\n{start:x} {size:x} {'y' * 70000}\n": "y" * 65536,
                f"{start:x} 0 empty\n{start:x} {'f' * 16} wraps\n{start:x} {size:x}\n": "??",
            }.items():
                write_map(child.pid, text.encode())
                names = names_of(child.pid)
                self.assertEqual(names[names.index("innermost") + 1], name)

    def test_any_bytes_in_a_name_stay_text(self) -> None:
        name = b'"\\\t\x1b;\xc3\xa9\xf0\x9f\x98\x80 \xff\xc0\x80\xed\xa0\x80\xe2\x82'
        with started(OTHER_JIT, "wait") as child:
            write_map(child.pid, b"%x %x %s\n" % (*inner_range(child), name))
            self.assertIn(name.decode(errors="backslashreplace"), names_of(child.pid))
            folded = subprocess.check_output([JU_STACK, "--idle", "-s", "0.01", str(child.pid)])
        self.assertIn(b';"\\\\x09\\x1b:\xc3\xa9', folded)

    def test_refuses_a_perf_map_that_cannot_be_the_process_s(self) -> None:
        with started(OTHER_JIT, "wait") as child:
            path = write_map(child.pid, b"%x %x doubtful\n" % inner_range(child))
            os.utime(path, (0, time.time() - 3600))
            result = run(JU_STACK, child.pid)
            self.assertNotIn("doubtful", result.stdout)
            self.assertIn("older than the process", result.stderr)
            self.assertIn("doubtful", names_of("--perf-map", path, child.pid))
            if os.geteuid() == 0:
                path.touch()
                os.chown(path, 12345, 12345)
                self.assertIn("belongs to another user", run(JU_STACK, child.pid).stderr)
            path.unlink()
            os.mkfifo(path)
            self.assertIn("innermost", names_of(child.pid))

    def test_refuses_a_named_file_of_another_format(self) -> None:
        empty, text, names = self.folder / "empty", self.folder / "text", self.folder / "names"
        empty.touch()
        text.write_text("some words\n")
        names.write_text("junk\n1000 10 name")
        with started(OTHER_JIT, "framed", tools="no-gdb,jitdump", folder=self.folder) as child:
            dump = self.folder / f"jit-{child.pid}.dump"
            for option, path, kind in (
                ("--jitdump", text, "jitdump"),
                ("--jitdump", names, "jitdump"),
                ("--jitdump", self.folder, "regular file"),
                ("--perf-map", text, "perf map"),
                ("--perf-map", dump, "perf map"),
                ("--perf-map", self.folder, "regular file"),
            ):
                result = run(JU_STACK, option, path, child.pid)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertEqual(result.stderr, f"ju-stack: {path} is not a {kind}\n")
            self.stacks_of("--jitdump", dump, "--perf-map", names, child.pid)
            self.stacks_of("--jitdump", empty, "--perf-map", empty, child.pid)

    def test_follows_mount_and_pid_namespaces(self) -> None:
        unshare = ["unshare", "--map-root-user", "--mount", "--pid", "--kill-child"]
        if run(*unshare, "true").returncode:
            self.skipTest("this machine allows no namespaces")
        shutil.copy(OTHER_JIT, self.folder / "contained")
        script = 'mount --bind "$0" /tmp && cd /tmp && exec ./contained wait'
        with started(*unshare, "sh", "-c", script, self.folder, tools="no-gdb,jitdump") as child:
            pid = Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text().strip()
            self.assert_run_of(THROUGH_OTHER_JIT, names_of("--no-guess", pid))
            (self.folder / "jit-1.dump").write_bytes(b"")
            (self.folder / "real.map").write_bytes(b"%x %x contained\n" % inner_range(child))
            (self.folder / "perf-1.map").symlink_to("/tmp/real.map")
            self.assert_run_of(["innermost", "contained"], names_of(pid))

    def test_shows_the_lines_and_inlined_calls_of_registered_functions(self) -> None:
        with started(OTHER_JIT, "deep") as child:
            output = self.stacks_of(child.pid)
        inlined = r"helper \[inlined\] at helper.src:5\n"
        self.assertRegex(output, inlined + r"#\d+ +0x\w+ inner\+\w+ \[jit\] at guest.src:21\n")


class Cores(Case):
    def gcore(self, pid: int) -> Path:
        core = self.folder / "core"
        output = gdb("-p", pid, "-ex", f"gcore {core}")
        self.assertTrue(core.exists(), output)
        return core

    def test_a_gcore_file_reads_as_its_process_did(self) -> None:
        other = started(OTHER_JIT, "wait", tools="no-gdb,jitdump", folder=self.folder)
        for process in (started(TARGET, "wait"), other):
            with process as child:
                live = self.stacks_of(child.pid)
                core = self.gcore(child.pid)
            dead = re.sub(r" +<got signal.*\n", "", self.stacks_of("--core", core))
            self.assertEqual(dead, live)
            self.assertIn(" outer+", dead)

    def test_reads_the_kernel_s_core_file_whole_or_cut_short(self) -> None:
        core = crash(self.folder, TARGET, "trap")
        if not core:
            self.skipTest("this machine sends core files elsewhere")
        output = self.stacks_of("--core", core)
        self.assert_run_of(["trapping", *MAIN_STACK], stack_names(output))
        self.assertRegex(output, r"^Thread \d+\n +<got signal \d+, ")
        for size, status in ((core.stat().st_size // 2, 1), (200, 2)):
            os.truncate(core, size)
            result = run(JU_STACK, "--core", core)
            self.assertEqual(result.returncode, status)
            self.assertIn("cut short", result.stderr)

    def test_says_when_the_program_has_changed_and_takes_it_from_elsewhere(self) -> None:
        program = Path(shutil.copy(TARGET, self.folder / "program"))
        with started(program, "wait") as child:
            core = self.gcore(child.pid)
        program.unlink()
        self.assertIn("cannot open this file", run(JU_STACK, "--core", core).stderr)
        shutil.copy(OTHER_JIT, program)
        result = run(JU_STACK, "--core", core)
        self.assertIn("not the file that was loaded", result.stderr)
        self.assertNotIn("main", stack_names(result.stdout))

        self.assert_run_of(MAIN_STACK, stack_names(self.stacks_of("-c", core, "--exe", TARGET)))
        root = self.folder / "root"
        (root / self.folder.relative_to("/")).mkdir(parents=True)
        shutil.copy(TARGET, root / program.relative_to("/"))
        self.assert_run_of(MAIN_STACK, stack_names(self.stacks_of("-c", core, "--root", root)))

    def test_opens_a_core_file_of_release_0_1_0(self) -> None:
        """cores/README.md says how the file was made. Its program is not needed."""
        core = self.folder / "core"
        core.write_bytes(lzma.decompress((SOURCE / "tests/tools/cores/0.1.0.xz").read_bytes()))
        frames = frames_of("--no-guess", "--core", core)[:3]
        self.assertEqual(
            [(frame["name"], frame["named_by"], frame["file"], frame["line"]) for frame in frames],
            [
                ("trapping", "jitunwind", "guest.src", 10),
                ("middle", "jitunwind", "guest.src", 11),
                ("outer", "jitunwind", "guest.src", 12),
            ],
        )


def parse_folded(text: str) -> dict[str, int]:
    return {stack: int(count) for stack, count in (row.rsplit(" ", 1) for row in text.splitlines())}


class Sampling(Case):
    def sample(self, least: int, *words: object) -> dict[str, int]:
        """A loaded machine gives fewer samples in a run, so this adds runs up."""
        total: dict[str, int] = {}
        while sum(total.values()) < least:
            for stack, count in parse_folded(self.stacks_of("-s", 0.3, "-r", 2000, *words)).items():
                total[stack] = total.get(stack, 0) + count
        return total

    def test_counts_stacks_in_proportion_to_their_time(self) -> None:
        with started(OTHER_JIT, "spin", tools="no-gdb,jitdump", folder=self.folder) as child:
            stacks = self.sample(400, "--no-guess", child.pid)
        path = ";".join(reversed(THROUGH_OTHER_JIT))
        light, heavy = (
            sum(count for stack, count in stacks.items() if stack.endswith(f"{path};{leaf}"))
            for leaf in ("light", "heavy")
        )
        self.assertGreater(light + heavy, 0.9 * sum(stacks.values()), stacks)
        self.assertAlmostEqual(heavy / (light + heavy), 0.75, delta=0.15)

    def test_every_copy_is_whole_while_the_stack_grows_and_signals_come(self) -> None:
        with started(OTHER_JIT, "deep") as child:
            stacks = self.sample(300, "--no-guess", child.pid)
        for stack in stacks:
            self.assertRegex(stack, "^_start;.*;main;outer;helper;between;inner;helper;innermost")
        self.assertGreater(max(stack.count("descend") for stack in stacks), 40)

    def test_copies_a_stack_whose_pointer_is_below_its_mapping(self) -> None:
        with started(OTHER_JIT, "hollow") as child:
            stacks = self.sample(20, "--no-guess", child.pid)
        self.assertTrue(any(stack.endswith(";hollow") for stack in stacks), stacks)
        for stack in stacks:
            self.assertRegex(stack, "^_start;.*;main;outer;between;inner;innermost")

    def test_leaves_waiting_threads_out_unless_asked(self) -> None:
        with started(TARGET, "wait") as child:
            result = run(JU_STACK, "-s", 0.05, child.pid)
            report = json.loads(self.stacks_of("-js0.05", "--idle", "--by-thread", child.pid))
            self.assert_ends_well(child)
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("--idle", result.stderr)
        self.assertEqual(report["samples"], 2 * report["rounds"])
        stacks = {stack["frames"][0]: stack["frames"] for stack in report["stacks"]}
        self.assert_run_of(MAIN_STACK[::-1], stacks[f"tools_target ({child.pid})"])

    def test_loses_no_signal(self) -> None:
        with started(TARGET, "signals") as child:
            self.sample(500, "--idle", child.pid)
            sent, got = re.findall(r"\d+", self.assert_ends_well(child))
        self.assertEqual(sent, got)

    def test_shows_progress_and_reports_when_it_or_the_process_is_ended(self) -> None:
        output = self.folder / "folded"
        for ends_process in (False, True):
            terminal, other_end = pty.openpty()
            with started(OTHER_JIT, "spin") as child, open(terminal, "rb", 0) as screen:
                words = [str(word) for word in (JU_STACK, "-s", 1000, "-o", output, child.pid)]
                with subprocess.Popen(words, stderr=other_end) as tool:
                    os.close(other_end)
                    wait_until(lambda: bool(re.search(rb"s, [1-9]\d* samples", screen.read(999))))
                    os.kill(child.pid if ends_process else tool.pid, signal.SIGTERM)
                    self.assertEqual(tool.wait(TIMEOUT_SECONDS), 0)
            self.assertIn("innermost", "".join(parse_folded(output.read_text())))
            output.unlink()


class Manners(Case):
    def test_the_help_and_the_manual_list_the_same_options(self) -> None:
        manual = (SOURCE / "tools/stack/ju-stack.1").read_text().replace("\\-", "-")
        section = manual[manual.index(".SH OPTIONS"):manual.index(".SH RUNTIMES")]
        options = set(re.findall(r"--[a-z-]+", self.stacks_of("--help")))
        self.assertEqual(options, set(re.findall(r"--[a-z-]+", section)))
        self.assertRegex(self.stacks_of("--version"), r"^ju-stack \d+\.\d+\.\d+\n")

    def test_names_each_mistake(self) -> None:
        unused_pid = 2**31 - 1
        for words, cause in {
            "--bad 0": "no option --bad",
            "0 -n": "-n needs a value",
            "-s nan 0": "not a number of seconds",
            f"-r 5 {unused_pid}": "for --sample",
            "0": '"0" is not a process id',
            "-s 1 -c core": "cannot be sampled",
            "some.core": "use --core",
            f"-c {self.folder}/none": "No such file",
            f"-c {TARGET}": "not a core file",
            f"-o {self.folder}/no/folder {unused_pid}": "cannot write",
        }.items():
            result = run(JU_STACK, *words.split())
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(cause, result.stderr)

    def test_says_what_to_do_about_permission(self) -> None:
        if os.geteuid():
            self.skipTest("only root can run ju-stack as another user")
        self.folder.chmod(0o755)
        tool = shutil.copy(JU_STACK, self.folder)
        with started(TARGET, "wait") as child:
            other_user = run("setpriv", "--reuid=12345", tool, child.pid)
            powerless = run("setpriv", "--bounding-set=-all", "--inh-caps=-all", tool, child.pid)
        self.assertEqual((other_user.returncode, powerless.returncode), (2, 2))
        self.assertIn("belongs to another user; run ju-stack with sudo", other_user.stderr)
        self.assertIn("--cap-add=SYS_PTRACE", powerless.stderr)


if __name__ == "__main__":
    unittest.main(verbosity=2)
