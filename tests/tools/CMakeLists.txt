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

set(suites Stack)
if(CMAKE_C_COMPILER_ID STREQUAL GNU) # it is slow, and once is enough
    list(APPEND suites OtherCpus)
    set(needed_by_OtherCpus gdb-multiarch qemu-aarch64 aarch64-linux-gnu-gcc)
endif()
if(TARGET jitunwind-gdb)
    list(APPEND suites Gdb)
endif()
foreach(suite IN LISTS suites)
    string(TOLOWER ${suite} name)
    ju_add_command_test(tools_${name}
        COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/tools_test.py" ${suite} NEEDS ${needed_by_${suite}}
        ENVIRONMENT "JU_TEST_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
