# The targets `bench` and `bench-page`.
# Each folder with a cases.py is one group of cases: see README.md.
if(NOT JU_NATIVE)
    return()
endif()

set(JU_BENCH_DIR "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_target(bench-workers)
set(folders --build "${PROJECT_BINARY_DIR}" --deps "${JU_DEPS}")
add_custom_target(bench USES_TERMINAL VERBATIM
    COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/run.py" ${folders})
add_custom_target(bench-page USES_TERMINAL VERBATIM
    COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/page.py" ${folders})
add_dependencies(bench bench-workers)
add_dependencies(bench-page bench-workers)
add_dependencies(bench-workers jitunwind-accel)

# One compiler is enough for this, since the workers take a minute to build.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    ju_add_command_test(bench_small_rows_give_right_answers
        COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/smoke.sh" "${PROJECT_BINARY_DIR}" "${JU_DEPS}")
    set_tests_properties(bench_small_rows_give_right_answers PROPERTIES RUN_SERIAL ON TIMEOUT 900)
endif()

# ju_add_bench_worker(<name> SOURCES <file>... [STATIC] [LIBRARIES <library>...])
# The program bench/bench_<name>, linked with the harness and the shared core.
#   STATIC  adds bench_<name>_static, linked with the static core.
function(ju_add_bench_worker name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "STATIC" "" "SOURCES;LIBRARIES")
    set(program bench_${name})
    set(core jitunwind::jitunwind)
    if(ARG_STATIC)
        ju_add_bench_worker(${name}_static SOURCES ${ARG_SOURCES} LIBRARIES ${ARG_LIBRARIES})
    elseif(name MATCHES "_static$")
        set(core jitunwind::static)
    endif()
    add_executable(${program} ${ARG_SOURCES})
    target_link_libraries(${program} PRIVATE ${ARG_LIBRARIES} ju_bench_harness ${core})
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${JU_BENCH_DIR}")
    add_dependencies(bench-workers ${program})
endfunction()

# ju_add_bench_library(<name> <file>...)
# The library bench/libbench_<name>.so, for a worker to open or preload.
function(ju_add_bench_library name)
    add_library(bench_${name} MODULE ${ARGN})
    set_target_properties(bench_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${JU_BENCH_DIR}")
    add_dependencies(bench-workers bench_${name})
endfunction()

add_subdirectory(harness EXCLUDE_FROM_ALL)
file(GLOB groups CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
list(TRANSFORM groups REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM groups harness)
foreach(group IN LISTS groups)
    add_subdirectory(${group} EXCLUDE_FROM_ALL)
endforeach()
