#!/bin/sh
# Unpacks what the tests and benchmarks need but cannot install beside the system's own packages.
# usage: fetch-deps.sh unwinders|debuggers|suites|cross...
#
# $JU_DEPS (default .deps) then holds:
#   gcc-{13,14,15,16}/lib      libgcc_s and libstdc++ from conda-forge
#   static-libgcc-{13,14,15,16}  libgcc_eh.a of the same versions
#   gdb-{15,18}/bin/gdb        other versions of gdb, from conda-forge
#   gcc-testsuite              GCC's tests of exceptions, from Debian's gcc-12-source
#   llvm-libunwind/{lib,include}
#   <triple>/{lib,include}     cmocka for each cross target, and libffi for AArch64
#   infer-aarch64/usr          Zydis, three code generators, and code from clang and rustc
#   libffi-<build>/lib         libffi with static trampolines, which Debian switches off
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${JU_DEPS:=$root/.deps}"
deps=$(cd "$JU_DEPS" && pwd)
work=$(mktemp -d "$deps/tmp.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

# fetch FOLDER COMMAND...: unless FOLDER is there, has COMMAND fill $out and then publishes that,
# so an interrupted run leaves nothing that looks complete.
fetch() {
    folder=$1 out=$work/$1
    shift
    [ ! -d "$deps/$folder" ] || return 0
    echo "Fetching $folder into $deps"
    mkdir -p "$out/lib" "$out/include"
    "$@" >"$work/log"
    mv "$out" "$deps/$folder"
}

# apt-get on Debian's archive with package lists of its own: the machine's set-up stays as it is.
private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" \
        -o APT::Architectures="$(dpkg --print-architecture),arm64" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

start_private_apt() {
    [ ! -d lists ] || return 0
    mkdir -p lists/partial cache
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # This is apt's variable.
    archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" \
        'Component: main' | head -n 1)
    key=signed-by=/usr/share/keyrings/debian-archive-keyring.gpg
    printf "%s [$key] %s $release main\n" deb "$archive" deb-src "$archive" >sources.list
    private_apt update
}

conda_libgcc() {
    micromamba create -q -y -p "$out.env" --override-channels -c conda-forge --no-deps "$@"
    cp -a "$out.env"/lib/libgcc_s.so* "$out.env"/lib/libstdc++.so* "$out/lib"
}

conda_static_libgcc() {
    micromamba create -q -y -p "$out.env" --override-channels -c conda-forge --no-deps \
        "libgcc-devel_linux-64=$1"
    cp "$out.env"/lib/gcc/*/*/libgcc_eh.a "$out"
}

# gdb finds its libraries and its Python relative to itself, so the environment can be moved.
conda_gdb() {
    rm -r "$out"
    micromamba create -q -y -p "$out" --override-channels -c conda-forge "$@"
}

# Installing these packages would remove nongnu libunwind's headers.
llvm_libunwind() {
    start_private_apt
    private_apt download libunwind-19 libunwind-19-dev
    for deb in libunwind-19*.deb; do dpkg-deb -x "$deb" llvm; done
    cp -aL llvm/usr/lib/llvm-19/lib/libunwind.a llvm/usr/lib/llvm-19/lib/libunwind.so.1 "$out/lib"
    ln -s libunwind.so.1 "$out/lib/libunwind.so"
    cp -aL llvm/usr/include/libunwind/. "$out/include"
}

# cmocka is built from source, since Debian 12 has no riscv64 packages.
cross_libraries() {
    start_private_apt
    [ -d cmocka ] || { private_apt source cmocka && mv cmocka-*/ cmocka; }
    cmake -Wno-dev -S cmocka -B "$out.build" -DCMAKE_TOOLCHAIN_FILE="$root/cmake/toolchains/$1.cmake" \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$out" -DWITH_EXAMPLES=OFF \
        -DCMAKE_C_FLAGS=-fasynchronous-unwind-tables # Not gcc 12's default on riscv64.
    cmake --build "$out.build" --target install
    rm -r "$out/lib/pkgconfig" # It names the temporary folder.
    if [ "$1" = aarch64 ]; then
        private_apt download libffi8:arm64 libffi-dev:arm64
        for deb in libffi*.deb; do dpkg-deb -x "$deb" ffi; done
        cp -a ffi/usr/lib/aarch64-linux-gnu/libffi.* "$out/lib"
        cp -a ffi/usr/include/aarch64-linux-gnu/. "$out/include"
    fi
}

inference_packages() {
    start_private_apt
    for package in libzydis-dev libzydis4.0 libzycore-dev libzycore1.4 libasmjit-dev \
        libpcre2-dev libpcre2-8-0 libtcc-dev tcc libomp5-14 libstd-rust-1.63; do
        private_apt download $package:arm64
        dpkg-deb -x "$package"_*_arm64.deb "$out"
    done
}

static_trampolines() {
    start_private_apt
    [ -d libffi ] || { private_apt source libffi && mv libffi-[0-9]*/ libffi; }
    mkdir "$out.build"
    (cd "$out.build" && ../libffi/configure --host="$1-linux-gnu" CFLAGS="-O2 -w ${2-}" --prefix="$out" \
        --disable-builddir --disable-docs --disable-static --disable-multi-os-directory &&
        make install)
}

gcc_exception_tests() {
    start_private_apt
    private_apt download gcc-12-source
    dpkg-deb -x gcc-12-source_*.deb gcc
    tar -xf gcc/usr/src/gcc-12/gcc-12*.tar.xz -C "$out" --strip-components=3 --wildcards \
        '*/testsuite/g++.dg/eh' '*/testsuite/g++.old-deja/g++.eh' '*/testsuite/gcc.dg/cleanup-*'
}

for group in "$@"; do
    case $group in
    unwinders)
        fetch llvm-libunwind llvm_libunwind
        if ! command -v micromamba >/dev/null; then
            echo "micromamba is not installed: whatever needs libgcc 13 to 16 cannot run."
            continue
        fi
        fetch gcc-13 conda_libgcc libgcc-ng=13.2.0 libstdcxx-ng=13.2.0
        fetch gcc-14 conda_libgcc libgcc=14.2.0 libstdcxx=14.2.0
        fetch gcc-15 conda_libgcc libgcc=15.2.0 libstdcxx=15.2.0
        fetch gcc-16 conda_libgcc libgcc=16 libstdcxx=16
        for version in 13.2.0 14.2.0 15.2.0 16; do
            fetch "static-libgcc-${version%%.*}" conda_static_libgcc $version
        done
        ;;
    debuggers)
        if ! command -v micromamba >/dev/null; then
            echo "micromamba is not installed: the tests with gdb 15 and 18 will be skipped."
            continue
        fi
        fetch gdb-15 conda_gdb gdb=15.1
        fetch gdb-18 conda_gdb gdb=18
        ;;
    suites)
        fetch gcc-testsuite gcc_exception_tests
        ;;
    cross)
        fetch aarch64-linux-gnu cross_libraries aarch64
        fetch i686-linux-gnu cross_libraries i686
        fetch powerpc64le-linux-gnu cross_libraries ppc64le
        fetch riscv64-linux-gnu cross_libraries riscv64
        fetch infer-aarch64 inference_packages
        fetch libffi-x86_64 static_trampolines x86_64
        fetch libffi-x86_64-cet static_trampolines x86_64 -fcf-protection
        fetch libffi-aarch64 static_trampolines aarch64
        ;;
    *)
        echo "usage: $0 unwinders|debuggers|suites|cross..." >&2
        exit 2
        ;;
    esac
done
