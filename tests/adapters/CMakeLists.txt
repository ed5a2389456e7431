add_library(ju_test_cxx STATIC cxx.cpp)
target_include_directories(ju_test_cxx PUBLIC "${PROJECT_SOURCE_DIR}/include")

# Never built: it gives the linters a command line for files that other compilers take.
add_library(ju_adapters_lint OBJECT EXCLUDE_FROM_ALL guest_debugged.c guest_throwing.cpp step_aarch64.c)
target_include_directories(ju_adapters_lint PRIVATE "${PROJECT_SOURCE_DIR}/include")

# A test that says what is missing, in place of those that need it.
function(ju_add_skipped_test name reason)
    ju_add_command_test(${name} COMMAND sh -c "echo '${reason}' && exit 77")
endfunction()

include(ffi.cmake)
include(orc.cmake)
