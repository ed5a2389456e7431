#!/bin/sh
# Runs every linter over the tracked files, and fails at the end if any of them complained.
# usage: lint.sh BUILD_FOLDER [PATH...]    (the folder supplies compile_commands.json)
set -eu

build=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."
files=$(git ls-files -- "$@")
status=0

# check PATTERN ARGUMENT...: passes the files that match PATTERN to xargs ARGUMENT...
check() {
    pattern=$1
    shift
    echo "$files" | grep -E "$pattern" | xargs -r "$@" || status=1
}

check '\.(c|h|cpp|hpp)$' clang-format-19 --dry-run --Werror
check '\.(c|h|cpp|hpp)$' python3 scripts/check_layers.py
check '\.sh$|^\.ci/run$' shellcheck
check '\.py$' flake8
check '\.py$' -n 1 mypy --cache-dir="$build/mypy"
grep -o '^[a-z][^ ]*' scripts/packages.txt | sort | uniq -d | sed 's/$/ is twice in packages.txt/' |
    grep . && status=1
[ $# -gt 0 ] || python3 -B scripts/check_circles.py "$build" || status=1
python3 scripts/reference.py --check || status=1
# SVE's types exist only when compiling for AArch64, which the build folder does not.
sve=tests/unwind/sve_frames.c
check "^$sve$" -I{} clang-tidy-19 --quiet {} -- -I. -ffreestanding -fno-caret-diagnostics \
    --target=aarch64-linux-gnu -march=armv8.2-a+sve
files=$(echo "$files" | grep -vx "$sve" || true)
# Without carets, clang does not count aloud the warnings that it hides in system headers.
check '\.(c|cpp)$' -n 1 -P "$(nproc)" clang-tidy-19 --quiet -p "$build" \
    --extra-arg=-fno-caret-diagnostics
exit $status
