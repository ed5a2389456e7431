#!/bin/sh
# Builds the workers and takes one sample of each small row. Workers check their own answers, and
# no time is judged.
# usage: smoke.sh BUILD DEPS
set -eu

if [ -z "${JU_TEST_ALL:-}" ]; then
    echo "Only make test-all builds and runs the benchmarks."
    exit 77
fi
cmake --build "$1" --target bench-workers
# remote/sampling checks that it got its full rate of samples, which needs an idle machine.
export SAMPLES=1 SIZES=0,1,10,1000 EXCEPT=remote/sampling
exec python3 -B "$(dirname "$0")/run.py" --build "$1" --deps "$2"
