ju_add_example(demo demo.c)
ju_add_example(small_language small_language.c)

# The example's instructions are x86-64.
if(CMAKE_CXX_COMPILER_LOADED AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    find_package(asmjit CONFIG QUIET)
endif()
if(TARGET asmjit::asmjit)
    ju_add_example(asmjit asmjit.cpp)
    target_link_libraries(asmjit PRIVATE asmjit::asmjit)
endif()
