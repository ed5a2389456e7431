ju_core_sources(
    file.c
    jitdump.c
    perf_map.c
)
