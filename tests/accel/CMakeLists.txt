# A program behaves the same with the accelerator preloaded as it does without.
set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(built "${CMAKE_CURRENT_BINARY_DIR}")
set(accel "$<TARGET_FILE:jitunwind::accel>")
set(reporter "$<TARGET_FILE:accel_call_reporter>")
add_library(accel_call_reporter MODULE call_reporter.c)
target_link_libraries(accel_call_reporter PRIVATE ${CMAKE_DL_LIBS})

# gcc's AddressSanitizer is a shared library, which insists on being the first.
set(asan_first)
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=libasan.so
        OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(asan_first "--before=${runtime}")
endif()
set(sanitizer)
if(JU_SANITIZE MATCHES address)
    set(sanitizer ${asan_first})
endif()

# ju_compare(<name> <program> [OPTIONS <of compare.py>...] [NEEDS ...] [ENVIRONMENT ...])
# Some cases leave an exception allocated in std::terminate, or print in a signal handler.
function(ju_compare name program)
    cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" "OPTIONS;NEEDS;ENVIRONMENT")
    ju_add_command_test(accel_${name} NEEDS ${ARG_NEEDS}
        COMMAND python3 -B "${here}/compare.py" "--accelerator=${accel}" "--reporter=${reporter}"
            ${sanitizer} ${ARG_OPTIONS} -- ${CMAKE_CROSSCOMPILING_EMULATOR} "${program}"
        ENVIRONMENT ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=report_signal_unsafe=0 ${ARG_ENVIRONMENT})
endfunction()

add_library(accel_case_support OBJECT cases.cpp)
target_link_libraries(accel_case_support PUBLIC
    ju_test_support jitunwind::jitunwind ${JU_SYSTEM_LIBRARIES})

add_executable(accel_cases
    backtrace_cases.cpp exception_cases.cpp fibre_cases.cpp generated.cpp module_cases.cpp)
target_link_libraries(accel_cases PRIVATE accel_case_support)
target_compile_definitions(accel_cases PRIVATE "JU_TEST_PLUGINS=\"${built}\"")
if(JU_SANITIZE)
    target_compile_definitions(accel_cases PRIVATE JU_TEST_SANITIZED)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_sources(accel_cases PRIVATE fault_cases.cpp)
    set_source_files_properties(fault_cases.cpp PROPERTIES COMPILE_OPTIONS -fnon-call-exceptions)
endif()
if(JU_SANITIZE MATCHES thread)
    target_compile_definitions(accel_cases PRIVATE JU_TEST_THREAD_SANITIZER)
endif()
set(cases "$<TARGET_FILE:accel_cases>")
ju_compare(cases "${cases}")

function(ju_add_accel_plugin variant padding caught)
    add_library(accel_plugin_${variant} MODULE plugin.cpp)
    target_compile_definitions(accel_plugin_${variant} PRIVATE PADDING=${padding} CAUGHT=${caught})
    target_link_options(accel_plugin_${variant} PRIVATE ${ARGN})
    add_dependencies(accel_cases accel_plugin_${variant})
endfunction()
ju_add_accel_plugin(small 256 int LINKER:--build-id)
ju_add_accel_plugin(large 320 long LINKER:--build-id)
ju_add_accel_plugin(small_without_id 256 int LINKER:--build-id=none)
ju_add_accel_plugin(large_without_id 320 long LINKER:--build-id=none)
ju_add_accel_plugin(own_libgcc 256 int -static-libgcc)
ju_add_accel_plugin(own_runtime 256 int -static-libgcc -static-libstdc++ LINKER:--exclude-libs,ALL)

set(JU_ACCEL_SEED 1 CACHE STRING "Picks the random programs that the accelerator is tested on")
set(programs 8)
if(JU_NATIVE)
    set(programs 24)
endif()
add_custom_command(OUTPUT random_programs.cpp DEPENDS write_random_cases.py VERBATIM
    COMMAND python3 -B "${here}/write_random_cases.py" ${JU_ACCEL_SEED} ${programs}
        random_programs.cpp)
set_source_files_properties("${built}/random_programs.cpp" PROPERTIES COMPILE_OPTIONS "-w;-g0")
add_executable(accel_random random_cases.cpp "${built}/random_programs.cpp")
target_link_libraries(accel_random PRIVATE accel_case_support)
set(random "$<TARGET_FILE:accel_random>")
ju_compare(random "${random}")

if(NOT JU_NATIVE)
    return()
endif()

# ---- Other libraries ----

find_library(NONGNU_LIBUNWIND libunwind.so.8)
target_compile_definitions(accel_cases PRIVATE "JU_TEST_NONGNU_LIBUNWIND=\"${NONGNU_LIBUNWIND}\"")
set(libgcc "${JU_DEPS}/gcc-16/lib")
set(llvm "${JU_DEPS}/llvm-libunwind/lib/libunwind.so.1")
ju_compare(cases_gcc16 "${cases}" NEEDS "${libgcc}" ENVIRONMENT "LD_LIBRARY_PATH=${libgcc}")
ju_compare(random_gcc16 "${random}" NEEDS "${libgcc}" ENVIRONMENT "LD_LIBRARY_PATH=${libgcc}")
ju_compare(random_llvm "${random}" NEEDS "${llvm}" OPTIONS "--after=${llvm}" --unwinder=real)
ju_compare(random_nongnu "${random}" NEEDS "${NONGNU_LIBUNWIND}"
    OPTIONS "--after=${NONGNU_LIBUNWIND}" --unwinder=real --only=program_1)

# Preloaded, libc++abi takes the place of libstdc++'s runtime, and brings LLVM's libunwind after
# libgcc_s.
find_library(JU_LIBCXXABI libc++abi.so.1)
ju_compare(random_libcxxabi "${random}" NEEDS "${JU_LIBCXXABI}" OPTIONS "--after=${JU_LIBCXXABI}")

# The core refers weakly to _dl_find_object. A copy in which that is misspelt finds none in libc.
set(old_libc_core "${built}/core_without_find_object.so")
add_custom_command(OUTPUT "${old_libc_core}" DEPENDS jitunwind VERBATIM
    COMMAND cp "$<TARGET_FILE:jitunwind>" "${old_libc_core}"
    COMMAND sed -i s/_dl_find_object/_dl_lost_object/g "${old_libc_core}")
add_custom_target(accel_old_libc_core ALL DEPENDS "${old_libc_core}")
ju_compare(cases_without_find_object "${cases}"
    OPTIONS "--after=${old_libc_core}" --unwinder=either)
ju_compare(new_module_without_find_object "${cases}"
    OPTIONS "--after=${old_libc_core}" --unwinder=real --only=plugin_bound_lazily)

# ---- Other languages and tools ----

function(ju_compare_language name compiler source)
    find_program(JU_${compiler} ${compiler})
    if(JU_${compiler})
        add_custom_command(OUTPUT ${name} DEPENDS ${source} VERBATIM
            COMMAND "${JU_${compiler}}" ${ARGN} "${here}/${source}" -o ${name})
        add_custom_target(accel_${name}_program ALL DEPENDS "${built}/${name}")
    endif()
    ju_compare(${name} "${built}/${name}" NEEDS ${compiler})
endfunction()
ju_compare_language(rust rustc panics.rs -O --edition=2021)
ju_compare_language(ada gnatmake raises.adb -q -O2)

# The program has the sanitizer, and the accelerator is built without.
add_executable(accel_cases_sanitized cases.cpp exception_cases.cpp fibre_cases.cpp generated.cpp)
target_compile_options(accel_cases_sanitized PRIVATE -fsanitize=address)
target_link_libraries(accel_cases_sanitized PRIVATE
    ju_test_support jitunwind::jitunwind ${JU_SYSTEM_LIBRARIES} -fsanitize=address)
ju_compare(cases_sanitized "$<TARGET_FILE:accel_cases_sanitized>" OPTIONS ${asan_first})

add_executable(accel_debuggee debuggee.cpp)
target_compile_options(accel_debuggee PRIVATE -O0 -g)
ju_add_command_test(accel_gdb NEEDS gdb COMMAND "${here}/gdb_test.sh"
    "$<TARGET_FILE:accel_debuggee>" "${here}/debuggee.cpp" "${accel}")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_library(accel_register_program OBJECT register_program.c)
    ju_add_command_test(accel_gcc_suite NEEDS "${JU_DEPS}/gcc-testsuite"
        COMMAND python3 -B "${here}/gcc_suite.py" "${JU_DEPS}/gcc-testsuite" "${accel}" "${reporter}"
            "$<TARGET_OBJECTS:accel_register_program>" "${CMAKE_CXX_COMPILER}")
endif()
