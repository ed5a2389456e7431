# An outside project. It takes jitunwind from GIT_URL if that is given, or else as installed.
cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

if(GIT_URL)
    include(FetchContent)
    FetchContent_Declare(jitunwind GIT_REPOSITORY "${GIT_URL}" GIT_TAG main)
    FetchContent_MakeAvailable(jitunwind)
else()
    find_package(jitunwind 0.1 REQUIRED COMPONENTS accel infer)
endif()

add_library(main OBJECT main.cpp)
target_include_directories(main PRIVATE
    "$ENV{SOURCE}" $<TARGET_PROPERTY:jitunwind::jitunwind,INTERFACE_INCLUDE_DIRECTORIES>)
add_link_options(LINKER:--as-needed)

function(add_program name library)
    add_executable(${name} $<TARGET_OBJECTS:main>)
    target_link_libraries(${name} PRIVATE "$ENV{GENERATOR}" ${library})
endfunction()

add_program(shared jitunwind::jitunwind)
add_program(static jitunwind::static)
add_program(accel jitunwind::accel)
add_program(all_static jitunwind::static)
target_link_options(all_static PRIVATE -static)

add_executable(first "${PROJECT_BINARY_DIR}/first.cpp")
target_link_libraries(first PRIVATE jitunwind::infer)
