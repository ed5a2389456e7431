# cmake/Core.cmake compiles list.c apart for each library. It must precede other_list.c.
ju_core_sources(list.c other_list.c atlas.c debug_info.c debugger.c image.c)
