cmake_minimum_required(VERSION 3.16...3.25)

file(STRINGS include/jitunwind/version.h ju_version REGEX "^#define JU_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" ju_version "${ju_version}")
list(JOIN ju_version . ju_version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/jitunwind/version.h)

project(jitunwind
    VERSION ${ju_version}
    DESCRIPTION "Unwind information, exceptions and debugger support for generated code"
    LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" JU_TOP_LEVEL)
option(JU_WERROR "Treat compiler warnings as errors" OFF)
option(JU_FUZZ "Instrument for libFuzzer and build the fuzz targets (clang)" OFF)
set(JU_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize=")

# As part of another project we build the libraries alone and leave its settings as they are.
if(JU_TOP_LEVEL)
    option(BUILD_TESTING "Build the tests and benchmarks" ON)
    include(cmake/Deps.cmake)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
    endif()
    if(BUILD_TESTING OR CMAKE_CXX_COMPILER)
        enable_language(CXX)
    endif()
    if(BUILD_TESTING)
        enable_testing()
    endif()
endif()

include(GNUInstallDirs)
include(cmake/Flags.cmake)
include(cmake/Libraries.cmake)
include(cmake/Programs.cmake)

foreach(folder base arch os dwarf elf emit jitinfo gdbjit perfjit unwind symbol throw inspect remote
        register/system register)
    add_subdirectory(${folder})
endforeach()
include(cmake/Core.cmake)
add_subdirectory(infer)
add_subdirectory(adapters)
include(cmake/Package.cmake)

if(JU_TOP_LEVEL)
    add_subdirectory(tools)
    add_subdirectory(examples)
    if(BUILD_TESTING)
        include(cmake/Fuzz.cmake)
        add_subdirectory(tests/support)
        add_subdirectory(tests)
        add_subdirectory(bench)
    endif()
endif()
