#!/bin/sh
# Runs the command that follows, or skips the test if this system does not let perf record.
set -eu
folder=$(mktemp -d)
can_record=true
HOME=$folder perf record -qN -e cpu-clock:u -o "$folder/data" true || can_record=false
rm -r "$folder"
if ! $can_record; then
    echo "skipped: this system does not let perf record"
    exit 77
fi
exec "$@"
