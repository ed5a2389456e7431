# How tests and examples are declared.

# ju_add_test(<name> SOURCES <file>... [INTERNAL] [ACCEL] [NATIVE_ONLY] [LIBRARIES <library>...]
#             [LABELS <label>...] [ARGS <argument>...] [ENVIRONMENT <NAME=value>...])
# A cmocka program and its test, both called <name> and labelled with the calling folder.
#   INTERNAL     links the static library, whose hidden symbols can be reached.
#   ACCEL        adds <name>_accel: the same objects linked with the accelerator, run with
#                JU_TEST_ACCEL=1.
#   NATIVE_ONLY  leaves it out of cross and sanitizer builds (see JU_NATIVE).
# Exit status 77 means skipped.
function(ju_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "INTERNAL;ACCEL;NATIVE_ONLY" ""
        "SOURCES;LIBRARIES;LABELS;ARGS;ENVIRONMENT")
    if(ARG_INTERNAL AND ARG_ACCEL)
        message(FATAL_ERROR "${name}: the accelerator needs the shared core, not INTERNAL")
    endif()
    if(ARG_NATIVE_ONLY AND NOT JU_NATIVE)
        return()
    endif()

    add_executable(${name} ${ARG_SOURCES})
    target_link_libraries(${name} PRIVATE
        ju_test_support ${ARG_LIBRARIES} ju_cmocka)
    if(ARG_INTERNAL)
        target_link_libraries(${name} PRIVATE jitunwind::static)
    else()
        target_link_libraries(${name} PRIVATE jitunwind::jitunwind ${JU_SYSTEM_LIBRARIES})
    endif()
    ju_add_command_test(${name} COMMAND ${name} ${ARG_ARGS}
        LABELS ${ARG_LABELS} ENVIRONMENT ${ARG_ENVIRONMENT})

    if(ARG_ACCEL)
        add_executable(${name}_accel $<TARGET_OBJECTS:${name}>)
        add_dependencies(${name}_accel ${name})
        ju_linker_language(language ${ARG_SOURCES})
        set_target_properties(${name}_accel PROPERTIES LINKER_LANGUAGE ${language})
        target_link_libraries(${name}_accel PRIVATE
            jitunwind::accel "$<TARGET_GENEX_EVAL:${name},$<TARGET_PROPERTY:${name},LINK_LIBRARIES>>")
        target_link_options(${name}_accel PRIVATE $<TARGET_PROPERTY:${name},LINK_OPTIONS>)
        ju_add_command_test(${name}_accel COMMAND ${name}_accel ${ARG_ARGS}
            LABELS accel ${ARG_LABELS} ENVIRONMENT JU_TEST_ACCEL=1 ${ARG_ENVIRONMENT})
    endif()
endfunction()

# ju_add_command_test(<name> COMMAND <word>... [NEEDS <program or absolute path>...]
#                     [LABELS <label>...] [ENVIRONMENT <NAME=value>...])
# Any command as a test, with the same labels, time limit and skip status as ju_add_test().
#   NEEDS  is for what only `make test-all` installs. If any is missing, see ju_add_skipped_test().
function(ju_add_command_test name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "COMMAND;NEEDS;LABELS;ENVIRONMENT")
    foreach(needed IN LISTS ARG_NEEDS)
        unset(ju_needed_program CACHE)
        find_program(ju_needed_program "${needed}")
        if(NOT ju_needed_program AND NOT EXISTS "${needed}")
            ju_add_skipped_test(${name} "${needed} is missing")
            return()
        endif()
    endforeach()
    get_filename_component(folder "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
    list(APPEND ARG_LABELS ${folder})
    add_test(NAME ${name} COMMAND ${ARG_COMMAND})
    set_tests_properties(${name} PROPERTIES
        LABELS "${ARG_LABELS}" ENVIRONMENT "${ARG_ENVIRONMENT}" SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

# Stands in for tests that need something which is not installed. It is skipped with the reason,
# except under `make test-all`, which has installed everything: there it fails.
function(ju_add_skipped_test name reason)
    ju_add_command_test(${name} COMMAND sh -c
        [[echo "$0: run make deps" && test -z "$JU_TEST_ALL" && exit 77]] "${reason}")
endfunction()

# ju_add_example(<name> <file>...)
# Builds examples/<name> and runs it as test example_<name>. One that is written in C++ is left
# out of a build that has no C++ compiler.
function(ju_add_example name)
    ju_linker_language(language ${ARGN})
    if(NOT CMAKE_${language}_COMPILER_LOADED)
        return()
    endif()
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE jitunwind::jitunwind ${JU_SYSTEM_LIBRARIES})
    set_target_properties(${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
    ju_add_command_test(example_${name} COMMAND ${name})
endfunction()

# Sets <result> to CXX if any of the files is C++, or else to C.
function(ju_linker_language result)
    if("${ARGN}" MATCHES "\\.(cc|cpp)(;|$)")
        set(${result} CXX PARENT_SCOPE)
    else()
        set(${result} C PARENT_SCOPE)
    endif()
endfunction()

if(JU_TOP_LEVEL AND BUILD_TESTING)
    find_path(CMOCKA_INCLUDE_DIR cmocka.h)
    find_library(CMOCKA_LIBRARY cmocka)
    if(NOT CMOCKA_INCLUDE_DIR OR NOT CMOCKA_LIBRARY)
        message(FATAL_ERROR "The tests need cmocka. Run `make deps`, or pass -DBUILD_TESTING=OFF.")
    endif()
    add_library(ju_cmocka UNKNOWN IMPORTED)
    set_target_properties(ju_cmocka PROPERTIES
        IMPORTED_LOCATION "${CMOCKA_LIBRARY}"
        INTERFACE_INCLUDE_DIRECTORIES "${CMOCKA_INCLUDE_DIR}")
endif()
