#!/bin/bash
# Compares what shared libraries export, with the symbols' versions, against cmake/exports.txt, or
# rewrites their lines there. The lines of libraries that are not named are left alone, since not
# every machine can build the adapters.
# usage: exports.sh check|write LIBRARY...
set -euo pipefail
export LC_ALL=C

list=$(dirname "$0")/../cmake/exports.txt
action=$1
shift

actual=$(sort -u "$list")
for library in "$@"; do
    name=$(basename "${library%.so*}")
    actual=$({
        awk -v name="$name" 'NF && $1 != name' <<<"$actual"
        nm -D --defined-only "$library" | awk -v name="$name" '$2 != "A" { print name, $3 }'
    } | sort)
done

if [ "$action" = write ]; then
    echo "$actual" >"$list"
elif ! diff -U 0 --label cmake/exports.txt --label built <(sort -u "$list") - <<<"$actual"; then
    echo "The exported symbols have changed. If you mean them to, run \`make exports\` and commit"
    echo "cmake/exports.txt. A line that goes away breaks the programs that use that symbol."
    exit 1
fi
