#!/bin/bash
# Takes jitunwind in each way that a user can. CMakeLists.txt supplies the environment.
# usage: package_test.sh CASE
set -euo pipefail
shopt -s failglob

prefix=$WORK/prefix
consumer=$SOURCE/tests/package/consumer
strict=(-Wall -Wextra -Werror)

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect WHAT ACTUAL EXPECTED
expect() {
    [ "$2" = "$3" ] || fail "$1: got '$2', expected '$3'"
}

needed() {
    objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }'
}

# exports FILE: the symbols that it defines, as name@@version.
exports() {
    nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }'
}

# Runs the four programs that every way of linking makes.
run_programs() {
    for program in shared static all_static; do
        expect "$program" "$(./$program)" "caught through generated, by libgcc"
    done
    expect accel "$(./accel)" "caught through generated, by the accelerator"
    expect "shared needs" "$(needed shared | grep jitunwind)" libjitunwind.so.0
    expect "static needs" "$(needed static | grep jitunwind)" ""
    expect "all_static needs" "$(needed all_static)" ""
}

# The README's first example, which needs jitunwind-infer.
write_first_example() {
    awk '/^```$/ && inside { exit } inside; /^```cpp$/ { inside = 1 }' "$SOURCE/README.md" >first.cpp
}

run_first_example() {
    expect "first example" "$(./first 2>backtrace)" "caught 42 through generated code"
    grep -q hello backtrace || fail "the first example's backtrace does not name its code"
}

use_cmake() {
    write_first_example
    cmake -G Ninja -S "$consumer" -B . "$@"
    cmake --build .
    run_programs
    run_first_example
}

# shellcheck disable=SC2046 # pkg-config prints several words.
use_pkg_config() {
    export PKG_CONFIG_LIBDIR=$1/$LIBDIR/pkgconfig
    expect version "$(pkg-config --modversion jitunwind)" "$VERSION"
    g++ -c "$consumer/main.cpp" -I"$SOURCE" $(pkg-config --cflags jitunwind)
    local link=(g++ "-Wl,--as-needed,-rpath,$1/$LIBDIR" main.o "$GENERATOR")
    "${link[@]}" -o shared $(pkg-config --libs jitunwind)
    "${link[@]}" -o accel $(pkg-config --libs jitunwind-accel)
    "${link[@]}" -o static -Wl,-Bstatic $(pkg-config --static --libs jitunwind) -Wl,-Bdynamic
    "${link[@]}" -o all_static -static $(pkg-config --static --libs jitunwind)
    run_programs
    write_first_example
    g++ first.cpp -o first "-Wl,-rpath,$1/$LIBDIR" $(pkg-config --cflags --libs jitunwind-infer)
    run_first_example
    expect preloaded "$(LD_PRELOAD=$1/$LIBDIR/libjitunwind-accel.so.0 ./shared)" "$(./accel)"
}

# The other cases use the moved tree, so none can lean on a path fixed at install time.
installs_and_moves() {
    cmake --install "$BUILD" --prefix "$PWD/staged"
    rm -rf "$prefix"
    mv staged "$prefix"
    if grep -rIF -e "$SOURCE" -e "$BUILD" "$prefix"; then
        fail "an installed file names the source or build folder"
    fi
}

works_through_find_package() {
    use_cmake -DCMAKE_PREFIX_PATH="$prefix"
}

works_through_pkg_config() {
    use_pkg_config "$prefix"
}

# shellcheck disable=SC2046 # pkg-config prints several words.
examples_build_when_copied() {
    export PKG_CONFIG_LIBDIR=$prefix/$LIBDIR/pkgconfig LD_LIBRARY_PATH=$prefix/$LIBDIR
    cp "$SOURCE"/examples/*.[ch] .
    for example in *.c; do
        cc "${strict[@]}" "$example" $(pkg-config --cflags --libs jitunwind)
        ./a.out
    done
}

# The repository is made from the work tree, so that uncommitted changes are tested too.
works_through_fetch_content() {
    local git=(git --git-dir="$PWD/jitunwind.git" -c user.name=test -c user.email=test@localhost)
    "${git[@]}" init -q --bare -b main
    "${git[@]}" --work-tree="$SOURCE" add -A
    "${git[@]}" --work-tree="$SOURCE" commit -q --no-gpg-sign -m snapshot
    use_cmake -DGIT_URL="file://$PWD/jitunwind.git"
    [ ! -e _deps/jitunwind-build/tests ] || fail "our tests became part of the outside project"
}

works_from_the_deb() {
    cpack --config "$BUILD/CPackConfig.cmake" -B packages
    local deb=(packages/jitunwind_"$VERSION"_*.deb)
    # The first is declared for the core, and the rest are what some file links.
    expect dependencies "$(dpkg-deb -f "${deb[0]}" Depends | sed 's/ ([^)]*)//g')" \
        "libgcc-s1, libc6, libdeflate0, libdw1, libelf1, libgcc-s1, libzydis4.0"
    dpkg-deb -x "${deb[0]}" root
    use_cmake -DCMAKE_PREFIX_PATH="$PWD/root/usr"
    use_pkg_config "$PWD/root/usr"
}

works_vendored() {
    cmake --build "$BUILD" --target vendor
    mkdir jitunwind
    cp "$BUILD"/vendored/jitunwind.[ch] jitunwind
    ln -s jitunwind.h jitunwind/register.h # The generator asks for it by this name.
    gcc -O2 "${strict[@]}" -c jitunwind/jitunwind.c
    g++ -I. -I"$SOURCE" "$consumer/main.cpp" "$GENERATOR" jitunwind.o -o vendored
    expect vendored "$(./vendored)" "caught through generated, by libgcc"
}

vendored_compiles_everywhere() {
    for compiler in clang-19 {aarch64,i686,powerpc64le,riscv64}-linux-gnu-gcc; do
        $compiler -std=c11 "${strict[@]}" -fsyntax-only "$BUILD/vendored/jitunwind.c"
    done
}

# A cross compiler with no toolchain file: it can lean on no library or program of the host.
builds_with_only_a_c_compiler() {
    CC=aarch64-linux-gnu-gcc CXX=false JU_DEPS=/nonexistent cmake -G Ninja -S "$SOURCE" -B . \
        -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_INSTALL_PREFIX=installed
    cmake --build . --target install
    qemu-aarch64 -L /usr/aarch64-linux-gnu examples/demo
    ls installed/lib/{libjitunwind.{a,so},libjitunwind-accel.so,pkgconfig/jitunwind.pc}
}

exports_only_its_interface() {
    local core=$prefix/$LIBDIR/libjitunwind.so
    expect "core needs" "$(needed "$core" | grep -v '^ld-' | sort | xargs)" libc.so.6
    expect "foreign names in the archive" "$(nm -g --defined-only "${core%.so}.a" |
        awk 'NF == 3 && $3 !~ /^(ju_|__jit_debug_|DW\.ref\.|_\.stapsdt\.)/ { print $3 }')" ""

    gcc -E -P -I"$prefix/include" "$prefix/include/jitunwind/jitunwind.h" | tr '\n' ' ' |
        grep -oP 'visibility\("default"\)[^;]*?\b\Kju_\w+(?=\()' | sort -u >declared
    exports "$core" | sed -n 's/@@JITUNWIND_0$//p' | sort >public
    expect "declared but not exported" "$(comm -13 public declared)" ""
    # Other processes find the table through ju_remote_root, which no program names.
    expect "public but not declared" "$(comm -23 public declared)" ju_remote_root

    for library in "$prefix/$LIBDIR"/libjitunwind*.so; do
        readelf -W --dynamic --segments "$library" >elf
        grep -qF "soname: [${library##*/}.0]" elf || fail "$library has the wrong SONAME"
        grep -q 'Flags: NOW NODELETE' elf || fail "$library binds lazily or can be unloaded"
        grep -q 'GNU_STACK.* RW ' elf || fail "$library has an executable stack"
    done
}

headers_compile_alone() {
    for header in "$prefix"/include/jitunwind/*.h; do
        # Twice, to check the guard.
        printf '#include <jitunwind/%s>\n' "${header##*/}"{,} >"${header##*/}.c"
    done
    for compiler in "gcc -xc -std=c11" "clang-19 -xc -std=c11" \
        "g++ -xc++ -std=c++11" "clang++-19 -xc++ -std=c++20"; do
        $compiler "${strict[@]}" -Wpedantic -Wconversion -Wshadow -Wundef -fsyntax-only \
            -I"$prefix/include" -isystem "$(llvm-config-19 --includedir)" ./*.h.c
    done
}

documented_code_compiles() {
    mapfile -t pages < <(find "$SOURCE" -maxdepth 1 -name '*.md' && find "$SOURCE/docs" -name '*.md')
    awk '/^ *```(c|cpp)$/ { sub(/ *```/, ""); file = "block" NR "." $0
                            printf "#line %d \"%s\"\n", FNR + 1, FILENAME >file; next }
         /^ *```/ { file = "" }
         file { print >file }' "${pages[@]}"
    # gcc takes each block's language from its suffix.
    gcc "${strict[@]}" -Wno-unused-function -Wno-unused-parameter -fsyntax-only \
        -I"$SOURCE/include" -isystem "$(llvm-config-19 --includedir)" block*
}

rm -rf "${WORK:?}/$1"
mkdir -p "$WORK/$1"
cd "$WORK/$1"
"$1"
