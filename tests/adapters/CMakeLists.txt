add_library(ju_test_cxx STATIC cxx.cpp)
target_include_directories(ju_test_cxx PUBLIC "${PROJECT_SOURCE_DIR}/include")

# Never built: it gives the linters a command line for files that other compilers take.
add_library(ju_adapters_lint OBJECT EXCLUDE_FROM_ALL guest_debugged.c guest_optimised.c
    guest_throwing.cpp step_aarch64.c)
target_include_directories(ju_adapters_lint PRIVATE "${PROJECT_SOURCE_DIR}/include")

include(ffi.cmake)
include(orc.cmake)
