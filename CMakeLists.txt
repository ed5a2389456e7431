cmake_minimum_required(VERSION 3.16...3.25)
project(jitunwind
    VERSION 0.1.0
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

function(ju_add_folders)
    foreach(folder IN LISTS ARGN)
        file(GLOB present CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.tx[t]")
        if(present)
            add_subdirectory(${folder})
        endif()
    endforeach()
endfunction()

ju_add_folders(base arch dwarf emit jitinfo gdbjit perfjit unwind throw register)
include(cmake/Core.cmake)
ju_add_folders(adapters)
include(cmake/Package.cmake)

if(JU_TOP_LEVEL)
    # The examples generate their machine code with tests/support.
    ju_add_folders(tools tests/support examples)
    if(BUILD_TESTING)
        include(cmake/Fuzz.cmake)
        ju_add_folders(tests bench)
    endif()
endif()
