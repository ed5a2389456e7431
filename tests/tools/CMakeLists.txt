if(NOT JU_NATIVE)
    return()
endif()

add_compile_options(-g0) # or gdb shows inlined calls as frames

add_executable(tools_target target.c)
target_compile_definitions(tools_target PRIVATE WITH_PLUGIN)
target_link_libraries(tools_target PRIVATE ju_test_support jitunwind::jitunwind ${CMAKE_DL_LIBS})

add_executable(tools_target_static target.c)
target_link_libraries(tools_target_static PRIVATE ju_test_support jitunwind::static)
target_link_options(tools_target_static PRIVATE -static -s LINKER:--gc-sections)

add_library(tools_plugin MODULE plugin.c)
target_link_libraries(tools_plugin PRIVATE ju_test_support jitunwind::static)
target_link_options(tools_plugin PRIVATE LINKER:--exclude-libs,ALL)

add_executable(tools_image_reader image_reader.c)
target_link_libraries(tools_image_reader PRIVATE jitunwind::jitunwind)
add_dependencies(tools_image_reader vendor) # for the targets of other CPUs

add_executable(tools_other_jit other_jit.c)
target_link_libraries(tools_other_jit PRIVATE ju_test_support jitunwind::static)
target_compile_options(tools_other_jit PRIVATE -fno-omit-frame-pointer)

# The test tools_<suite> runs that class of a Python file. Further arguments are what it needs.
function(add_suite file suite)
    string(TOLOWER ${suite} name)
    ju_add_command_test(tools_${name}
        COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/${file}" ${suite} NEEDS ${ARGN}
        ENVIRONMENT "JU_TEST_BUILD=${PROJECT_BINARY_DIR}" "CXX=${CMAKE_CXX_COMPILER}")
endfunction()

add_suite(tools_test.py Stack)
foreach(suite OtherJits Cores Sampling Manners)
    add_suite(stack_test.py ${suite})
endforeach()
if(TARGET jitunwind-gdb)
    add_suite(tools_test.py Gdb)
endif()
if(JU_HAS_LIBDW AND JU_HAS_LIBIBERTY)
    add_suite(native_test.py Native)
else()
    ju_add_skipped_test(tools_native "libdw or libiberty is missing")
endif()
if(CMAKE_C_COMPILER_ID STREQUAL GNU) # These are slow, and once is enough.
    add_suite(tools_test.py OtherCpus gdb-multiarch qemu-aarch64 aarch64-linux-gnu-gcc)
    add_suite(runtimes_test.py Node node)
    add_suite(runtimes_test.py Mono mono mcs "${JU_ZYDIS_LIBRARY}")
    add_suite(runtimes_test.py OpenJdk java javac)
    add_suite(runtimes_test.py ClangRepl /usr/lib/llvm-19/bin/clang-repl)
    add_suite(runtimes_test.py PostgreSQL /usr/lib/postgresql/15/bin/postgres)
endif()
