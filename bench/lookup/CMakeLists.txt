ju_add_bench_worker(lookup STATIC SOURCES lookup.c finders.c LIBRARIES ju_bench_baselines)

find_path(MONO_INCLUDE_DIR mono/jit/jit.h PATH_SUFFIXES mono-2.0)
find_library(MONO_STATIC_LIBRARY libmonosgen-2.0.a)
if(MONO_INCLUDE_DIR AND MONO_STATIC_LIBRARY)
    ju_add_bench_worker(lookup_mono SOURCES lookup.c mono_finder.c
        LIBRARIES ju_bench_baselines "${MONO_STATIC_LIBRARY}" -l:libz.so.1)
    target_include_directories(bench_lookup_mono SYSTEM PRIVATE "${MONO_INCLUDE_DIR}")
endif()
