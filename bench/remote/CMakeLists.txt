ju_add_bench_worker(remote SOURCES remote.c tracer.c)

find_package(PkgConfig)
pkg_check_modules(BENCH_PTRACE QUIET IMPORTED_TARGET libunwind-ptrace)
if(BENCH_PTRACE_FOUND)
    ju_add_bench_worker(remote_nongnu SOURCES remote.c nongnu_tracer.c
        LIBRARIES PkgConfig::BENCH_PTRACE)
endif()

ju_add_bench_worker(remote_command SOURCES command.c)
target_compile_definitions(bench_remote_command PRIVATE JU_STACK="$<TARGET_FILE:ju-stack>")
add_dependencies(bench_remote_command ju-stack)
