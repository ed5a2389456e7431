#!/bin/sh
# An unmodified JIT behaves the same with the accelerator preloaded, and we list its functions.
# usage: lli_test.sh ACCELERATOR LLI ARGUMENT...
set -eu
accelerator=$1
shift

expect() {
    wanted=$(printf 'left 0\nleft 1\nleft 2\nrethrowing\ncaught 7\nin our table: %s' "$1")
    [ "$output" = "$wanted" ] || { printf 'wanted:\n%s\ngot:\n%s\n' "$wanted" "$output" && exit 1; }
}

output=$("$@" 2>&1)
expect 0
output=$(LD_PRELOAD=$accelerator "$@" 2>&1)
expect 1
