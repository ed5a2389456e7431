add_library(ju_bench_harness STATIC worker.c population.c)
target_include_directories(ju_bench_harness PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(ju_bench_harness PUBLIC m ${JU_SYSTEM_LIBRARIES})
# Keeps the binding of symbols out of the cases that time a first call.
target_link_options(ju_bench_harness INTERFACE LINKER:-z,now)
# A peer's process must not be touched by us, and no worker has a private unwinder to hand over.
target_compile_definitions(ju_bench_harness PUBLIC JU_NO_HANDOVER)

execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so
    OUTPUT_VARIABLE real_library OUTPUT_STRIP_TRAILING_WHITESPACE)
target_compile_definitions(ju_bench_harness PRIVATE "BENCH_REAL_LIBRARY=\"${real_library}\"")

add_library(ju_bench_baselines SHARED baselines.c)
target_include_directories(ju_bench_baselines PRIVATE "${PROJECT_SOURCE_DIR}/include")

ju_add_bench_library(fast_search fast_search.c)
target_link_libraries(bench_fast_search PRIVATE ${CMAKE_DL_LIBS})
