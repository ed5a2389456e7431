ju_add_test(gdbjit_list SOURCES list_test.c shown.c)
ju_add_test(gdbjit_dwarf SOURCES dwarf_test.c shown.c NATIVE_ONLY LIBRARIES dw elf)

# Debuggers cannot drive instrumented programs.
if(JU_SANITIZE)
    return()
endif()

function(ju_add_debuggee name)
    add_executable(${name} $<TARGET_OBJECTS:debuggee_objects>)
    target_link_libraries(${name} PRIVATE ju_test_support ${ARGN})
endfunction()

function(ju_add_debugger_test name suite)
    ju_add_command_test(gdbjit_${name}
        COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/debuggers_test.py" ${suite}
        ENVIRONMENT ${ARGN})
endfunction()

add_library(debuggee_objects OBJECT debuggee.c)
target_link_libraries(debuggee_objects PRIVATE ju_test_support)
target_compile_options(debuggee_objects PRIVATE -g)
ju_add_debuggee(debuggee jitunwind::jitunwind)
# Like a JIT that throws, it links libgcc_s. Without that, i386 finds old copies in libc.
ju_add_debuggee(debuggee_accel jitunwind::accel -Wl,--push-state,--no-as-needed,-lgcc_s,--pop-state)

if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES "qemu")
    list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
    ju_add_debugger_test(emulated Emulated "JU_TEST_EMULATOR=${emulator}")
    return()
elseif(CMAKE_CROSSCOMPILING)
    ju_add_debugger_test(gdb Gdb)
    return()
endif()

ju_add_debuggee(debuggee_static jitunwind::static)

# The vendoring file, compiled as part of a program. It changes whenever the static library does.
add_custom_command(OUTPUT vendored/jitunwind.c DEPENDS vendor jitunwind-static VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E copy_directory "${JU_VENDOR_DIR}" vendored)
ju_add_debuggee(debuggee_vendored ${JU_SYSTEM_LIBRARIES})
target_sources(debuggee_vendored PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/vendored/jitunwind.c")
target_compile_options(debuggee_vendored PRIVATE -O0) # This is several times quicker to build.

# Runs a suite with the system's gdb, and again with each one that scripts/fetch-deps.sh provides.
function(ju_add_test_for_each_gdb name suite)
    ju_add_debugger_test(${name} ${suite} ${ARGN})
    foreach(version 15 18)
        ju_add_debugger_test(${name}_${version} ${suite}
            "JU_TEST_GDB=${JU_DEPS}/gdb-${version}/bin/gdb" ${ARGN})
    endforeach()
endfunction()

ju_add_test_for_each_gdb(gdb Gdb)
ju_add_debugger_test(lldb Lldb NEEDS lldb-19)
ju_add_test_for_each_gdb(linking Linking NEEDS lldb-19)
ju_add_debugger_test(unmodified_jits UnmodifiedJits "JU_TEST_PRELOAD=$<TARGET_FILE:jitunwind::accel>"
    NEEDS luajit /usr/lib/llvm-19/bin/clang-repl)

# The same program beside LLVM's JIT, linked in each way.
if(NOT TARGET ju_llvm_19)
    ju_add_skipped_test(gdbjit_beside_llvm "LLVM 19 is not installed")
    return()
endif()
execute_process(COMMAND llvm-config-19 --link-static --libfiles mcjit nativecodegen
    OUTPUT_VARIABLE llvm_static OUTPUT_STRIP_TRAILING_WHITESPACE)
separate_arguments(llvm_static)
list(APPEND llvm_static stdc++ m -l:libz.so.1 -l:libzstd.so.1)

add_library(other_jit OBJECT other_jit.c)
target_include_directories(other_jit SYSTEM PRIVATE
    $<TARGET_PROPERTY:ju_llvm_19,INTERFACE_INCLUDE_DIRECTORIES>)
ju_add_debuggee(debuggee_before_llvm other_jit jitunwind::jitunwind ju_llvm_19)
ju_add_debuggee(debuggee_after_llvm other_jit ju_llvm_19 jitunwind::jitunwind)
ju_add_debuggee(debuggee_static_before_llvm other_jit jitunwind::static ju_llvm_19)
ju_add_debuggee(debuggee_llvm_inside other_jit jitunwind::jitunwind ${llvm_static})
ju_add_debuggee(debuggee_both_inside other_jit jitunwind::static ${llvm_static})

# LLVM's JIT in a plug-in, which the program loads when it needs it.
add_library(other_jit_plugin MODULE other_jit.c)
target_link_libraries(other_jit_plugin PRIVATE ju_llvm_19)

# The static library in a shared one that comes before LLVM.
add_library(static_inside SHARED $<TARGET_OBJECTS:other_jit>)
set_target_properties(other_jit PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(static_inside PRIVATE jitunwind::static ju_llvm_19 -Wl,-u,ju_enable_tools)
ju_add_debuggee(debuggee_plugin_before_llvm jitunwind::jitunwind
    -Wl,--push-state,--no-as-needed static_inside -Wl,--pop-state)

ju_add_test_for_each_gdb(beside_llvm BesideLlvm NEEDS lldb-19)
