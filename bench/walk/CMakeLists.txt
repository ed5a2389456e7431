add_library(ju_bench_stacks OBJECT walk.cpp)
target_link_libraries(ju_bench_stacks PUBLIC ju_bench_harness ju_test_support)

ju_add_bench_worker(walk STATIC SOURCES walkers.c LIBRARIES ju_bench_stacks)

find_package(PkgConfig)
pkg_check_modules(BENCH_NONGNU QUIET IMPORTED_TARGET libunwind)
if(BENCH_NONGNU_FOUND)
    ju_add_bench_worker(walk_nongnu SOURCES nongnu_walker.c
        LIBRARIES ju_bench_stacks PkgConfig::BENCH_NONGNU)
endif()
