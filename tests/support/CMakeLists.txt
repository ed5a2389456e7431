# It links no jitunwind of its own: each program chooses the shared or the static one.
add_library(ju_test_support STATIC arena.c gen.c gen_aarch64.c gen_host.c gen_ppc64le.c gen_riscv64.c
    gen_x86.c pad.c ready_made.c shadow.c signal_frames.c)
target_include_directories(ju_test_support PUBLIC "${PROJECT_SOURCE_DIR}/include")
set_target_properties(ju_test_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
