# These run compilers of their own, so one plain build is enough.
if(NOT JU_NATIVE OR NOT CMAKE_C_COMPILER_ID STREQUAL GNU)
    return()
endif()

get_property(libraries GLOBAL PROPERTY JU_SHARED_LIBRARIES)
set(script "${PROJECT_SOURCE_DIR}/scripts/exports.sh")
ju_add_command_test(package_exports_match_the_list COMMAND "${script}" check ${libraries})
add_custom_target(exports COMMAND "${script}" write ${libraries} VERBATIM)

set(environment
    "SOURCE=${PROJECT_SOURCE_DIR}" "BUILD=${PROJECT_BINARY_DIR}" "VERSION=${PROJECT_VERSION}"
    "WORK=${CMAKE_CURRENT_BINARY_DIR}/work" "LIBDIR=${CMAKE_INSTALL_LIBDIR}"
    "GENERATOR=$<TARGET_FILE:ju_test_support>")

# add_package_test(<case> [<test property> <value>]... [NEEDS <program>...])
function(add_package_test name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "NEEDS")
    ju_add_command_test(package_${name} NEEDS ${ARG_NEEDS}
        COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh" ${name} ENVIRONMENT ${environment})
    if(ARG_UNPARSED_ARGUMENTS)
        set_tests_properties(package_${name} PROPERTIES ${ARG_UNPARSED_ARGUMENTS})
    endif()
endfunction()

# Both of these write the build folder's install manifests.
add_package_test(installs_and_moves FIXTURES_SETUP installed RESOURCE_LOCK manifest)
add_package_test(works_from_the_deb RESOURCE_LOCK manifest)
foreach(name
        works_through_find_package works_through_pkg_config exports_only_its_interface
        examples_build_when_copied)
    add_package_test(${name} FIXTURES_REQUIRED installed)
endforeach()
add_package_test(works_through_fetch_content)
add_package_test(works_vendored FIXTURES_SETUP vendored)
add_package_test(vendored_compiles_everywhere FIXTURES_REQUIRED vendored
    NEEDS clang-19 aarch64-linux-gnu-gcc i686-linux-gnu-gcc powerpc64le-linux-gnu-gcc
        riscv64-linux-gnu-gcc)
add_package_test(builds_with_only_a_c_compiler NEEDS aarch64-linux-gnu-gcc qemu-aarch64)
add_package_test(headers_compile_alone FIXTURES_REQUIRED installed NEEDS clang-19 llvm-config-19)
add_package_test(documented_code_compiles NEEDS llvm-config-19)
