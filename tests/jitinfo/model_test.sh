#!/bin/sh
# Checks model.pml with spin: no error as it stands, and a failed assertion for each planted bug.
set -eu

model=$(cd "$(dirname "$0")" && pwd)/model.pml
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
spin -a "$model" >/dev/null
# Partial order reduction is not sound with a "provided" clause.
cc -O1 -w -DSAFETY -DNOFAIR -DNOREDUCE pan.c -o pan

# expect BUG PATTERN
expect() {
    BUG=$1 ./pan -n -E -w22 >log
    if ! grep -q "$2" log || grep -q 'too small\|out of memory' log; then
        cat log
        exit 1
    fi
}

expect 0 'errors: 0'
grep 'states, stored' log
sed -n 's|^#define \([A-Z_]*\) \([0-9]*\) /\* [RT][1-4].*|\2 \1|p' "$model" >bugs
[ -s bugs ]
while read -r number name; do
    echo "Planting $name"
    expect "$number" 'assertion violated [^-]'
done <bugs
