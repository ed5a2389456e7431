# cmake/Core.cmake compiles the first two apart for each library. In the vendoring file, both must
# come before other_list.c.
ju_core_sources(
    symbols.c
    program_symbols.c
    other_list.c
    list.c
    image_set.c
    inlined_calls.c
    debug_info.c
    debugger.c
    image.c
)
