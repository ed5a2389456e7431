set(stepper step_${CMAKE_SYSTEM_PROCESSOR}.c)
if(NOT TARGET jitunwind::ffi OR NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${stepper}")
    return()
endif()
find_library(JU_FFI_LIBRARY ffi)
find_path(JU_FFI_INCLUDE_DIR ffi.h)
if(NOT JU_FFI_LIBRARY OR NOT JU_FFI_INCLUDE_DIR)
    ju_add_skipped_test(ffi "libffi is not installed")
    return()
endif()

ju_add_test(ffi ACCEL SOURCES ffi_test.c ${stepper}
    LIBRARIES jitunwind::ffi ju_test_cxx "${JU_FFI_LIBRARY}")
target_include_directories(ffi SYSTEM PRIVATE "${JU_FFI_INCLUDE_DIR}")

# Debian's libffi has dynamic trampolines. These builds have static ones.
file(GLOB builds RELATIVE "${JU_DEPS}" "${JU_DEPS}/libffi-${CMAKE_SYSTEM_PROCESSOR}*")
foreach(build IN LISTS builds)
    ju_add_command_test(ffi_static_${build} COMMAND ffi static
        ENVIRONMENT "LD_LIBRARY_PATH=${JU_DEPS}/${build}/lib")
endforeach()
if(NOT builds)
    ju_add_skipped_test(ffi_static "no libffi with static trampolines")
endif()
