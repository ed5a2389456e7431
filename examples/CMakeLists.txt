# The examples in C write machine code for these two CPUs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    ju_add_example(demo demo.c)
    ju_add_example(small_language small_language.c)
    ju_add_example(thread_dump thread_dump.c)
    # ThreadSanitizer holds a signal back until the next call of libc, and this program makes none.
    if(NOT JU_SANITIZE MATCHES thread)
        ju_add_example(profiler profiler.c)
    endif()
endif()

# The example's instructions are x86-64.
if(CMAKE_CXX_COMPILER_LOADED AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    find_package(asmjit CONFIG QUIET)
endif()
if(TARGET asmjit::asmjit)
    ju_add_example(asmjit asmjit.cpp)
    target_link_libraries(asmjit PRIVATE asmjit::asmjit)
endif()

if(CMAKE_CXX_COMPILER_LOADED AND TARGET jitunwind::orc AND TARGET ju_llvm_19)
    ju_add_example(orc_throw orc_throw.cpp)
    target_link_libraries(orc_throw PRIVATE jitunwind::orc ju_llvm_19)
    ju_add_example(orc_jitlink orc_jitlink.cpp)
    target_link_libraries(orc_jitlink PRIVATE jitunwind::orc ju_llvm_19)
    target_compile_options(orc_jitlink PRIVATE -O0 -g1) # LLVM's headers are slow to compile.
endif()
