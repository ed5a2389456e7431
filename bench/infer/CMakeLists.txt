if(NOT TARGET jitunwind::infer)
    return()
endif()

ju_add_bench_worker(infer_compiled SOURCES compiled.c LIBRARIES jitunwind::infer elf)
target_compile_definitions(bench_infer_compiled PRIVATE
    "LIBRARIES=\"/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}\"")

find_package(asmjit CONFIG QUIET)
if(TARGET asmjit::asmjit)
    ju_add_bench_worker(infer_asmjit SOURCES asmjit.cpp LIBRARIES jitunwind::infer asmjit::asmjit)
endif()
