#!/bin/sh
# Under the accelerator, gdb's `next` over a call that throws stops where the exception lands, and
# `catch throw` and `catch catch` stop with the right callers.
# usage: gdb_test.sh DEBUGGEE SOURCE ACCELERATOR
set -eu
call=$(grep -n 'the call' "$2" | cut -d: -f1)
output=$(gdb -nx -batch -iex 'set debuginfod enabled off' -ex "set exec-wrapper env LD_PRELOAD=$3" \
    -ex "tbreak $call" -ex run -ex next -ex next -ex 'print attempt' \
    -ex 'catch throw' -ex continue -ex up -ex 'catch catch' -ex continue -ex up -ex continue "$1" 2>&1)
echo "$output"
# shellcheck disable=SC2016 # This is gdb's variable.
case $output in
*'catch (int)'*'$1 = 0'*'exception thrown'*'throw 1;'*'exception caught'*'catch (int)'*'exited normally'*) ;;
*) exit 1 ;;
esac
