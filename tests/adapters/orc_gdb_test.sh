#!/bin/sh
# Real gdb sees the lines, variables and frames of ORC functions, and nothing without us.
# usage: orc_gdb_test.sh DEBUGGEE IR_FILE
set -eu
unset DEBUGINFOD_URLS

debug() {
    gdb -nx -batch -ex 'set breakpoint pending on' -ex 'break guest_debugged.c:6' \
        -ex 'break after_removal' -ex run -ex backtrace -ex 'print product' -ex continue \
        -ex 'info address area' -ex continue --args "$@" 2>&1 || true
}

expect() {
    echo "$output" | grep -Eq "$1" || { printf 'no line matches: %s\n%s\n' "$1" "$output" && exit 1; }
}

for route in adapted jitlink; do
    output=$(debug "$1" $route "$2" 6)
    expect '^#0 +area \(width=6, height=7\) at .*guest_debugged.c:6$'
    expect '^#1 .* entry \(width=6\) at .*guest_debugged.c:10$'
    expect '^#2 .* main '
    expect '^[$]1 = 42$'
    expect 'No symbol "area"'
    expect '^result: 43$'
    expect 'exited normally'
done

output=$(debug "$1" plain "$2" 6)
expect '^#0 +after_removal '
expect 'No symbol "product"'
