ju_add_bench_library(frames frames.cpp)
target_compile_definitions(bench_frames PRIVATE FRAME_COUNT=32)

set(rust_library "${JU_BENCH_DIR}/libbench_panic.so")
find_program(RUST_COMPILER rustc)
if(RUST_COMPILER)
    add_custom_command(OUTPUT "${rust_library}" DEPENDS panic.rs VERBATIM
        COMMAND "${RUST_COMPILER}" -O --edition=2021 --crate-type=cdylib -o "${rust_library}"
            "${CMAKE_CURRENT_SOURCE_DIR}/panic.rs")
    add_custom_target(bench_panic DEPENDS "${rust_library}")
    add_dependencies(bench-workers bench_panic)
endif()

ju_add_bench_worker(preload SOURCES preload.cpp frames.cpp)
target_compile_definitions(bench_preload PRIVATE FRAME_COUNT=2048
    "FRAMES_LIBRARY=\"$<TARGET_FILE:bench_frames>\"" "RUST_LIBRARY=\"${rust_library}\"")
# This drops the core, which the program never calls.
target_link_options(bench_preload PRIVATE LINKER:--as-needed)

ju_add_bench_worker(startup SOURCES startup.c)
target_compile_definitions(bench_startup PRIVATE
    "IDLE_PROGRAM=\"${CMAKE_CURRENT_BINARY_DIR}/bench_idle\"")
add_executable(bench_idle_c idle.c)
add_executable(bench_idle_cxx idle.c)
set_target_properties(bench_idle_cxx PROPERTIES LINKER_LANGUAGE CXX)
target_link_options(bench_idle_cxx PRIVATE LINKER:--no-as-needed)
add_dependencies(bench_startup bench_idle_c bench_idle_cxx)
