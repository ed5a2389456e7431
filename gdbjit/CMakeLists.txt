# cmake/Core.cmake compiles the first two apart for each library.
ju_core_sources(list.c other_list.c atlas.c debug_info.c debugger.c image.c)
