# The local walker.
add_library(ju_walks STATIC walks.c)
target_link_libraries(ju_walks PUBLIC ju_test_support ju_cmocka)
if(JU_SANITIZE)
    target_compile_definitions(ju_walks PUBLIC SANITIZED)
endif()

# Plug-ins without frame pointers, by this build's compiler and, natively, by both. The first two
# differ only in the size of a frame.
set(compilers "${CMAKE_C_COMPILER}")
if(JU_NATIVE)
    find_program(JU_GCC gcc)
    find_program(JU_CLANG NAMES clang-19 clang)
    list(APPEND compilers "${JU_GCC}" "${JU_CLANG}")
    list(FILTER compilers EXCLUDE REGEX NOTFOUND)
endif()
set(frame_plugins)
foreach(compiler IN LISTS compilers)
    foreach(flags "-O2;-DPADDING=256" "-O2;-DPADDING=320" -O0)
        list(LENGTH frame_plugins number)
        set(plugin "${CMAKE_CURRENT_BINARY_DIR}/frames${number}.so")
        add_custom_command(OUTPUT "${plugin}" DEPENDS compiled_frames.c VERBATIM
            COMMAND "${compiler}" ${flags} -fomit-frame-pointer -fasynchronous-unwind-tables -shared
                -fPIC "-I${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/compiled_frames.c"
                -o "${plugin}")
        list(APPEND frame_plugins "${plugin}")
    endforeach()
endforeach()
add_custom_target(ju_frame_plugins ALL DEPENDS ${frame_plugins})

ju_add_test(unwind_backtrace SOURCES backtrace_test.c compiled_frames.c LIBRARIES ju_walks
    ARGS ${frame_plugins} ACCEL)
# ThreadSanitizer does not notice ju_resume leaving a signal handler.
ju_add_test(unwind_cursor SOURCES cursor_test.c LIBRARIES ju_walks
    ENVIRONMENT TSAN_OPTIONS=report_signal_unsafe=0)
foreach(name first_use guess hostile misleading_stacks transition)
    ju_add_test(unwind_${name} SOURCES ${name}_test.c LIBRARIES ju_walks)
endforeach()

# It replaces malloc, which the sanitizers' own runtimes cannot bear.
if(NOT JU_SANITIZE)
    ju_add_test(unwind_sampling SOURCES sampling_test.c allocations.c LIBRARIES ju_walks ARGS ${plugin})
    # Not every linker gives rules to the stub that binds a symbol lazily.
    target_link_options(unwind_sampling PRIVATE LINKER:-z,now)
endif()

ju_add_test(unwind_cache INTERNAL SOURCES cache_test.c walks.c)

# Sanitizers add frames and defer signals.
if(NOT JU_SANITIZE)
    set(workloads)
    foreach(flags -fno-omit-frame-pointer -fomit-frame-pointer
            "-fno-omit-frame-pointer;-fno-asynchronous-unwind-tables;-fno-unwind-tables")
        list(LENGTH workloads number)
        add_library(guess_workload${number} MODULE guess_workload.cpp)
        # The std::stable_sort of libstdc++ 12 calls a deprecated function, which clang reports.
        target_compile_options(guess_workload${number} PRIVATE
            -fno-exceptions -g0 -Wno-deprecated-declarations ${flags})
        list(APPEND workloads $<TARGET_FILE:guess_workload${number}>)
    endforeach()
    set(samples 10000)
    if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES qemu) # Each takes milliseconds there.
        set(samples 5000)
    endif()
    ju_add_test(unwind_guess_sampling INTERNAL SOURCES guess_sampling_test.c walks.c
        ARGS ${samples} ${workloads})
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    ju_add_test(unwind_scratch_cfa SOURCES scratch_cfa_test.c LIBRARIES ju_walks)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    ju_add_test(unwind_sve SOURCES sve_test.c sve_frames.c LIBRARIES ju_walks)
    set_source_files_properties(sve_frames.c PROPERTIES
        COMPILE_OPTIONS "-march=armv8.2-a+sve;-fomit-frame-pointer")
endif()

if(NOT JU_NATIVE)
    return()
endif()

# A program built with AddressSanitizer, on a library that is not.
ju_add_test(unwind_fake_stack SOURCES misleading_stacks_test.c LIBRARIES ju_walks -fsanitize=address
    ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=1:detect_leaks=0 JU_TEST_FAKE_STACK=1)
target_compile_options(unwind_fake_stack PRIVATE -fsanitize=address)

# Debian 12's Valgrind cannot read the DWARF 5 that clang writes.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    ju_add_command_test(unwind_first_use_valgrind NEEDS valgrind
        COMMAND valgrind -q --error-exitcode=1 $<TARGET_FILE:unwind_first_use>)
endif()

find_library(JU_LIBCRYPTO crypto)
find_library(JU_LIBGMP gmp)
if(JU_LIBCRYPTO AND JU_LIBGMP)
    ju_add_test(unwind_assembly_libraries SOURCES assembly_libraries_test.c
        LIBRARIES ju_walks "${JU_LIBCRYPTO}" "${JU_LIBGMP}")
else()
    ju_add_skipped_test(unwind_assembly_libraries "libcrypto or libgmp is missing")
endif()

add_executable(unwind_fully_static standalone.c compiled_frames.c)
target_link_libraries(unwind_fully_static PRIVATE ju_test_support jitunwind::static -static)
ju_add_command_test(unwind_fully_static COMMAND unwind_fully_static)
ju_add_command_test(unwind_fully_static_without_keys COMMAND unwind_fully_static
    ENVIRONMENT JU_TEST_TAKE_KEYS=1)

# tests/register builds the core for musl, or says why it cannot.
if(TARGET register_musl_programs)
    set(here "${CMAKE_CURRENT_BINARY_DIR}")
    set(core "${here}/../register/musl_core.o")
    set(libgcc_support "${PROJECT_SOURCE_DIR}/tests/register/thrower_forced.c")
    set(frames "${CMAKE_CURRENT_SOURCE_DIR}/compiled_frames.c")
    set(compile "${MUSL_GCC}" -std=c11 -O2 -Wall -Werror -D_GNU_SOURCE -Wl,--eh-frame-hdr
        "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/include")
    add_custom_command(OUTPUT unwind_musl musl_needed.so musl_plugin.so VERBATIM
        DEPENDS standalone.c "${frames}" "${core}"
        COMMAND ${compile} -shared -fPIC "${frames}" -o musl_needed.so
        COMMAND ${compile} -shared -fPIC -Wl,--build-id "${frames}" -o musl_plugin.so
        COMMAND ${compile} "${CMAKE_CURRENT_SOURCE_DIR}/standalone.c" "${core}"
            "${libgcc_support}" "${here}/musl_needed.so" -o unwind_musl)
    add_custom_target(unwind_musl_program ALL DEPENDS unwind_musl)
    add_dependencies(unwind_musl_program register_musl_programs)
    ju_add_command_test(unwind_musl COMMAND "${here}/unwind_musl" "${here}/musl_plugin.so")
endif()
