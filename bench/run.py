"""Runs jitunwind beside its peers, prints a table and writes bench.json in the build folder.

The environment narrows a run:
  ONLY=lookup/random,walk  cases whose names start with one of these
  EXCEPT=tools/lldb        but not with one of these
  SIZES=1000,100000        these sizes
  SAMPLES=1                this many samples of each figure
  COMMANDS=1               prints each worker's command line and runs nothing
"""

import argparse
import json
import os
import runpy
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from model import Case, Contender, Limit
from report import Row, tally, text_table
from workers import Command, Failed, Unavailable, Workers, command_for

Probe = tuple[Command, str]  # a process and a measure


@dataclass
class Job:
    """One row to be measured."""

    case: Case
    size: int
    probes: dict[Contender, Probe]

    @property
    def target(self) -> float | None:
        target = self.case.target
        return target.get(self.size) if isinstance(target, dict) else target


@dataclass
class Outcome:
    samples: list[dict[str, float]] = field(default_factory=list)
    problem: Exception | None = None


def setting(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def select_jobs(build: Path, deps: Path) -> list[Job]:
    prefixes = tuple(setting("ONLY") or [""])
    sizes = {int(float(word)) for word in setting("SIZES")}
    jobs = []
    for path in sorted(Path(__file__).parent.glob("*/cases.py")):
        for case in runpy.run_path(str(path))["CASES"]:
            if not case.name.startswith(prefixes) or case.name.startswith(tuple(setting("EXCEPT"))):
                continue
            for size in case.sizes:
                if sizes and size not in sizes:
                    continue
                probes = {
                    one: (command_for(one, size, build, deps), one.measure.partition(".")[0])
                    for one in (case.ours, *case.peers)
                    if isinstance(one, Contender) and (one is case.ours or size <= one.max_size)
                }
                jobs.append(Job(case, size, probes))
    return jobs


def rounds_of(jobs: list[Job]) -> list[list[Job]]:
    """Rows of one size that share a figure are measured together, so that it is taken once."""
    rounds: list[list[Job]] = []
    for job in sorted(jobs, key=lambda job: job.size):
        shared = {probe for one, probe in job.probes.items() if one.fixed_size is None}
        for others in rounds:
            if any(shared.intersection(other.probes.values()) for other in others):
                others.append(job)
                break
        else:
            rounds.append([job])
    return rounds


def measure(jobs: list[Job], workers: Workers) -> dict[Probe, Outcome]:
    """Samples the contenders in turn, so that a slow spell of the machine falls on all."""
    wanted: dict[Probe, int] = defaultdict(int)
    for job in jobs:
        for probe in job.probes.values():
            wanted[probe] = max(wanted[probe], int(os.environ.get("SAMPLES") or job.case.samples))
    outcomes = {probe: Outcome() for probe in wanted}
    for turn in range(max(wanted.values())):
        for probe, outcome in outcomes.items():
            if turn < wanted[probe] and not outcome.problem:
                try:
                    outcome.samples.append(workers.sample(*probe))
                except (Unavailable, Failed) as problem:
                    print(f"  {type(problem).__name__}: {problem}", file=sys.stderr)
                    outcome.problem = problem
    return outcomes


def judge(job: Job, outcomes: dict[Probe, Outcome]) -> Row:
    case = job.case
    figures = {
        one: case.summary([sample[one.measure.split(".")[-1]] for sample in outcome.samples])
        for one, probe in job.probes.items()
        if not (outcome := outcomes[probe]).problem
    }
    ours = figures.pop(case.ours, None)
    peers = {one.name: value for one, value in figures.items()}
    peers.update((one.name, one.value) for one in case.peers if isinstance(one, Limit))
    fastest = min(peers, key=peers.__getitem__, default=None)
    problems = [outcomes[probe].problem for probe in job.probes.values()]
    target = job.target

    if any(isinstance(problem, Failed) for problem in problems):
        result = "FAILED"
    elif any(problems) or ours is None or fastest is None:
        result = "not measured"
    elif target is None:
        result = ""
    else:
        result = "met" if peers[fastest] >= target * ours else "MISSED"
    return Row(
        case=case.name,
        size=job.size,
        ours_ns=ours,
        peer=fastest,
        peer_ns=peers[fastest] if fastest else None,
        unit=case.unit,
        peers=peers,
        target=target,
        result=result,
    )


def run(jobs: list[Job]) -> list[Row]:
    rows: dict[int, Row] = {}
    workers = Workers()
    rounds = rounds_of(jobs)
    start = time.monotonic()
    for number, current in enumerate(rounds, 1):
        more = f" and {len(current) - 1} more" if current[1:] else ""
        print(
            f"[{number}/{len(rounds)}, {time.monotonic() - start:.0f} s] "
            f"size {current[0].size:,}: {current[0].case.name}{more}",
            file=sys.stderr,
        )
        outcomes = measure(current, workers)
        rows.update((id(job), judge(job, outcomes)) for job in current)
        later = (job for others in rounds[number:] for job in others)
        workers.keep_only({command for job in later for command, _ in job.probes.values()})
    return [rows[id(job)] for job in jobs]


def run_and_report(jobs: list[Job], build: Path) -> list[Row]:
    rows = run(jobs)
    (build / "bench.json").write_text(json.dumps(rows, indent=1) + "\n")
    print(f"\n{text_table(rows)}\n\n{tally(rows)}")
    return rows


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default="build/native", help="CMake's build folder")
    parser.add_argument("--deps", type=Path, default=os.environ.get("JU_DEPS", ".deps"))
    return parser


def main() -> int:
    parser = argument_parser(__doc__)
    arguments = parser.parse_args()
    jobs = select_jobs(arguments.build.resolve(), arguments.deps.resolve())
    if not jobs:
        parser.error("no case matches ONLY and SIZES")
    if setting("COMMANDS"):
        for job in jobs:
            for one, (command, name) in job.probes.items():
                print(f"# {job.case.name}: {one.name}\n{command} {name}")
        return 0

    rows = run_and_report(jobs, arguments.build)
    return any(row["result"] == "FAILED" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
