#!/bin/sh
# Heap profilers unwind from the first malloc of a process. Each must still write its profile for a
# program that registers, and with the accelerator preloaded also for one that knows nothing of us.
# usage: heap_profilers.sh ACCELERATOR PROGRAM JEMALLOC TCMALLOC
set -eux
accelerator=$1 registers=$2 jemalloc=$3 tcmalloc=$4
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# Runs a program under a preload, and looks for a stack of at least three frames in its profile.
profile() {
    timeout 100 env "$@"
    cat profile*.heap | grep -Eq '@( 0x[0-9a-f]+){3}'
    rm profile*.heap
}

every_malloc=MALLOC_CONF=prof:true,lg_prof_sample:0,prof_accum:true,prof_final:true,prof_prefix:profile

# Without the accelerator, a sample from inside libgcc would wait for libgcc's lock.
profile "$every_malloc" LD_PRELOAD="$jemalloc" "$registers"
profile HEAPPROFILE=profile LD_PRELOAD="$tcmalloc" "$registers"

for program in /bin/ls "$registers"; do
    for preload in "$accelerator $jemalloc" "$jemalloc $accelerator"; do
        profile "$every_malloc" LD_PRELOAD="$preload" "$program"
    done
    for preload in "$accelerator $tcmalloc" "$tcmalloc $accelerator"; do
        profile HEAPPROFILE=profile LD_PRELOAD="$preload" "$program"
    done
done

timeout 100 env JU_TEST_ACCEL=1 LD_PRELOAD="$accelerator" heaptrack -o trace "$registers"
heaptrack_print trace.* >report
grep -q ju_register report
