"""A worker that times a real program from start to exit, in its CPU time.

The program runs a script that makes `size` errors, catches them and prints how many it caught.
"""

import resource
import shutil
import subprocess
import sys

UNAVAILABLE_STATUS = 77
GDB_SCRIPT = """
caught = 0
for _ in range(SIZE):
    try:
        gdb.parse_and_eval("1 + 2 * (3 / 0)")
    except gdb.error:
        caught += 1
print(caught)
"""
LUA_SCRIPT = """
local caught = 0
for _ = 1, SIZE do
    if not pcall(error, "expected") then caught = caught + 1 end
end
print(caught)
"""
NIX_SCRIPT = """
with builtins; length (filter (i: !(tryEval (assert i < 0; i)).success) (genList (i: i) SIZE))
"""
COMMANDS = {
    "gdb": ["gdb", "-nx", "-batch", "-ex", f"python exec({GDB_SCRIPT!r})"],
    "luajit": ["luajit", "-e", LUA_SCRIPT],
    "nix": ["nix-instantiate", "--eval", "--store", "dummy://", "--expr", NIX_SCRIPT],
}


def children_milliseconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1e3 * (usage.ru_utime + usage.ru_stime)


def main() -> None:
    options = dict(word.split("=") for word in sys.argv[1:] if "=" in word)
    command = [word.replace("SIZE", options["size"]) for word in COMMANDS[options["program"]]]
    if not shutil.which(command[0]):
        print(f"{command[0]} is not installed", file=sys.stderr)
        sys.exit(UNAVAILABLE_STATUS)
    for measure in sys.stdin:
        start = children_milliseconds()
        caught = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()
        if caught != options["size"]:
            sys.exit(f"{command[0]} caught {caught} errors")
        print(f"{measure.strip()}={children_milliseconds() - start}", flush=True)


if __name__ == "__main__":
    main()
