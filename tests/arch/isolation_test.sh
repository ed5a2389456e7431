#!/bin/sh
# Only arch/ and the tests' generator ask the compiler for its CPU, or hold instructions.
# usage: isolation_test.sh SOURCE_FOLDER
set -eu
cd "$1"

macros='\b(__(x86_64|amd64|i[3-6]86|SSE|AVX|CET|aarch64|arm|ARM_|powerpc|PPC|ppc|ALTIVEC|VSX|riscv)|_(M_|ARCH_|CALL_ELF))'
intrinsics='(intrin|arm_neon|arm_acle|altivec|riscv_vector)\.h|__builtin_(ia32|aarch64|ppc|riscv)'
# These hold no instruction of their own: a macro of arch/host.h, a symbol's name, version or
# definition, a note, and a barrier.
assembly='\b(asm|__asm|__asm__)(\s+\w+)*\s*\((?!JU_|""|"\.(symver |set |globl |pushsection \.note))(?!("\w+"|#name)\))'

# Lists what is found in the C and C++ files and the assembly files under the folders given.
findings() {
    grep -rnP --include='*.[ch]' --include='*.[ch]pp' "$macros|$intrinsics|$assembly" "$@" || true
    find "$@" -name '*.[sS]' -o -name '*.asm'
}

for control in arch/host.h arch/lanes.h:.*intrin arch/host_aarch64.h:.*__asm__; do
    findings arch | grep -q "^$control" || { echo "the search misses $control" && exit 1; }
done

for list in */CMakeLists.txt; do
    [ "${list%/*}" = arch ] || set -- "$@" "${list%/*}"
done
shift
if findings include "$@" | grep -v '^tests/support/gen_'; then
    echo "these belong in arch/"
    exit 1
fi
