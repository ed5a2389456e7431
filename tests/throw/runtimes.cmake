# Exceptions between runtimes and unwinders, each with and without the accelerator.
add_library(throw_plugin MODULE plugin.cpp)
ju_add_test(throw_c_host SOURCES c_host.c LIBRARIES ju_throw_assembler ACCEL
    ARGS $<TARGET_FILE:throw_plugin>)
# AddressSanitizer can intercept __cxa_throw only in a runtime that is there from the start.
if(JU_SANITIZE)
    target_link_options(throw_c_host PRIVATE LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state)
endif()

if(NOT JU_NATIVE)
    return()
endif()

# ju_run_both_ways(<name> <command>... [NEEDS ...])
function(ju_run_both_ways name)
    ju_add_command_test(throw_${name} COMMAND ${ARGN})
    ju_add_command_test(throw_${name}_accel COMMAND ${ARGN} LABELS accel
        ENVIRONMENT JU_TEST_ACCEL=1 "LD_PRELOAD=$<TARGET_FILE:jitunwind::accel>")
endfunction()

# The objects of test throw_<test>, linked with these options.
function(ju_relink_throw_test test name)
    set(program throw_${test}_${name})
    add_executable(${program} $<TARGET_OBJECTS:throw_${test}>)
    add_dependencies(${program} throw_${test})
    set_target_properties(${program} PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(${program} PRIVATE
        ju_throw_harness jitunwind::jitunwind ${JU_SYSTEM_LIBRARIES} ${ARGN})
    ju_run_both_ways(${test}_${name} ${program})
endfunction()

set(own_runtime -static-libgcc -static-libstdc++)
ju_relink_throw_test(native_frames own_runtime ${own_runtime})

set(llvm_archive "${JU_DEPS}/llvm-libunwind/lib/libunwind.a")
if(EXISTS "${llvm_archive}")
    ju_relink_throw_test(native_frames hidden_llvm
        -Wl,--whole-archive "${llvm_archive}" -Wl,--no-whole-archive
        -Wl,--exclude-libs,libunwind.a ${own_runtime})
else()
    ju_add_skipped_test(throw_native_frames_hidden_llvm "${llvm_archive} is missing")
endif()

find_library(JU_LIBCXXABI libc++abi.so.1)
if(JU_LIBCXXABI)
    add_library(throw_plugin_libcxxabi MODULE plugin.cpp)
    target_link_libraries(throw_plugin_libcxxabi PRIVATE "${JU_LIBCXXABI}")
    ju_run_both_ways(c_host_libcxxabi throw_c_host $<TARGET_FILE:throw_plugin_libcxxabi>)
else()
    ju_add_skipped_test(throw_c_host_libcxxabi "libc++abi is missing")
endif()

# Rust's library is linked into the plug-in, as it is into any program.
find_program(JU_rustc rustc)
if(JU_rustc)
    set(plugin "${CMAKE_CURRENT_BINARY_DIR}/librust_frames.so")
    add_custom_command(OUTPUT "${plugin}" DEPENDS rust_frames.rs VERBATIM
        COMMAND env RUSTC_BOOTSTRAP=1 "${JU_rustc}" -O --edition=2021 --crate-type=cdylib
            "${CMAKE_CURRENT_SOURCE_DIR}/rust_frames.rs" -o "${plugin}")
    add_custom_target(throw_rust_frames ALL DEPENDS "${plugin}")
    ju_add_test(throw_rust SOURCES rust.c LIBRARIES ju_throw_harness ACCEL ARGS "${plugin}")
else()
    ju_add_skipped_test(throw_rust "rustc is missing")
endif()
