#!/bin/sh
# Nothing asks for an executable stack, or would make a program that links it ask for one.
# usage: stack_test.sh COMPILER FILE...
set -eu

asks() {
    readelf -SlW "$1" | awk '
        /^Section Headers/ { parts++ }
        /GNU_STACK.* RW / || (/\.note\.GNU-stack/ && !/ X /) { refusals++ }
        END { exit (parts && refusals == parts) }'
}

# The controls: an object without the note, and a program that was linked to ask.
compiler=$1
shift
"$compiler" -c -x assembler /dev/null -o unmarked.o
echo 'int main(void) { return 0; }' | "$compiler" -x c - -Wl,-z,execstack -o asking
asks unmarked.o || exit 1
asks asking || exit 1

for file; do
    if asks "$file"; then
        echo "$file asks for an executable stack"
        exit 1
    fi
done
